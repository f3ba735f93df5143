# Writes gnm.json, the reference answers of test_references.py: Rscript tests/data/gnm.R
suppressMessages(library(gnm))
set.seed(1)
cases <- list(
  c("mental_health", "r + c + Mult(r, c)", '"dimensions": 1'),
  c("mental_health", "r + c + instances(Mult(r, c), 2)", '"dimensions": 2'),
  c("mental_health", "r + Mult(r, c)", '"dimensions": 1, "column_effects": false'),
  c("mental_health", "c + Mult(r, c)", '"dimensions": 1, "row_effects": false'),
  c("caith", "instances(Mult(r, c), 2)", '"row_effects": false, "column_effects": false'),
  c("caith", "-1 + instances(Mult(r, c), 2)",
    '"main_effect": false, "row_effects": false, "column_effects": false'),
  c("occupational_status", "r + c + instances(Mult(r, c), 2)", '"dimensions": 2'),
  c("occupational_status", "r + c + MultHomog(r, c)", '"dimensions": 1, "tied_coordinates": true'),
  c("occupational_status", "r + c + Diag(r, c) + MultHomog(r, c)",
    '"dimensions": 1, "tied_coordinates": true, "diagonal": "free"'),
  c("hauser79", "r + c + Diag(r, c)", '"dimensions": 0, "diagonal": "free"'),
  c("hauser79", "both", '"dimensions": 0, "tied_effects": true'),
  c("hauser79", "both + Mult(r, c)", '"dimensions": 1, "tied_effects": true'),
  c("hauser79", "both + MultHomog(r, c)",
    '"dimensions": 1, "tied_effects": true, "tied_coordinates": true'),
  c("author", "r + c + instances(Mult(r, c), 2)", '"dimensions": 2')
)
lines <- sapply(cases, function(case) {
  counts <- as.matrix(read.csv(sprintf("examples/tables/%s.csv", case[1]), row.names = 1))
  d <- data.frame(n = c(counts), r = factor(c(row(counts))), c = factor(c(col(counts))))
  if (nrow(counts) == ncol(counts)) d$both <- model.matrix(~ r - 1, d) + model.matrix(~ c - 1, d)
  fits <- lapply(1:20, function(start) suppressWarnings(
    gnm(as.formula(paste("n ~", case[2])), family = poisson, data = d, verbose = FALSE)))
  fits <- Filter(function(fit) !is.null(fit) && fit$converged, fits)
  best <- fits[[which.min(sapply(fits, deviance))]]
  sprintf(paste0(' {"table": "%s", "formula": "%s", "model": {%s}, "deviance": %.6f, "df": %d, ',
                 '"pearson": %.5f, "log_likelihood": %.6f}'),
          case[1], case[2], case[3], deviance(best), df.residual(best),
          sum(residuals(best, "pearson")^2), logLik(best))
})
writeLines(c("[", paste(lines, collapse = ",\n"), "]"), "tests/data/gnm.json")
