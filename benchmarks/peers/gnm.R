# Reads "path dimensions eliminate" lines, and answers each with one gnm start's seconds and deviance.
suppressMessages(library(gnm))
set.seed(1)
input <- file("stdin", "r")
while (length(line <- readLines(input, 1))) {
  request <- strsplit(line, "\t")[[1]]
  counts <- as.matrix(read.csv(request[1], row.names = 1))
  if (nrow(counts) < ncol(counts)) counts <- t(counts)
  d <- data.frame(n = c(counts), r = factor(c(row(counts))), c = factor(c(col(counts))))
  terms <- sprintf("c + instances(Mult(r, c), %s)", request[2])
  began <- Sys.time()
  fit <- tryCatch(suppressWarnings(if (request[3] == "True") {
    gnm(as.formula(paste("n ~", terms)), eliminate = r, family = poisson, data = d, verbose = FALSE)
  } else {
    gnm(as.formula(paste("n ~ r +", terms)), family = poisson, data = d, verbose = FALSE)
  }), error = function(e) NULL)
  seconds <- as.numeric(Sys.time() - began, units = "secs")
  cat(seconds, if (is.null(fit)) "inf" else format(deviance(fit), digits = 12), "\n")
  flush(stdout())
}
