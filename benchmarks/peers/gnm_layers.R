# Arguments: a long file (for skew, a square one), a model and a number of starts.
# Prints their seconds and best deviance.
suppressMessages(library(gnm))
set.seed(1)
given <- commandArgs(TRUE)
# v[row] * u[column] - u[row] * v[column]
Skew <- structure(function(row, column) {
  list(
    predictors = list(
      v1 = substitute(row), v2 = substitute(column), u1 = substitute(row), u2 = substitute(column)
    ),
    common = c(1, 1, 2, 2),  # gnm needs those that share parameters side by side.
    term = function(p, ...) sprintf("(%s * %s - %s * %s)", p[1], p[4], p[3], p[2])
  )
}, class = "nonlin")
if (given[2] == "skew") {
  counts <- as.matrix(read.csv(given[1], row.names = 1))
  d <- data.frame(row = factor(row(counts)), column = factor(col(counts)), count = c(counts))
  d$line <- Symm(d$row, d$column)
  effects <- "column"
} else {
  d <- read.csv(given[1], colClasses = c("factor", "factor", "factor", "numeric"))
  d$line <- interaction(d$row, d$layer)
  effects <- "column:layer"
}
terms <- c(
  shared1 = "Mult(row, column)",
  scaled1 = "Mult(layer, row, column)",
  scaled2 = "instances(Mult(layer, row, column), 2)",
  unidiff = "Mult(Exp(layer), row:column)",
  skew = "Skew(row, column)"
)
formula <- as.formula(paste("count ~", effects, "+", terms[given[2]]))
start <- function(...) {
  fit <- tryCatch(suppressWarnings(
    gnm(formula, eliminate = line, family = poisson, data = d, verbose = FALSE)
  ), error = function(e) NULL)
  if (is.null(fit)) Inf else deviance(fit)
}
invisible(start())  # R compiles a function on its first calls.
seconds <- system.time(found <- sapply(seq_len(as.integer(given[3])), start))[["elapsed"]]
cat(seconds, format(min(found), digits = 12), "\n")
