# Arguments: a long file, a model and a number of starts. Prints their seconds and best deviance.
suppressMessages(library(gnm))
set.seed(1)
given <- commandArgs(TRUE)
d <- read.csv(given[1], colClasses = c("factor", "factor", "factor", "numeric"))
d$line <- interaction(d$row, d$layer)
terms <- c(
  shared1 = "Mult(row, column)",
  scaled1 = "Mult(layer, row, column)",
  scaled2 = "instances(Mult(layer, row, column), 2)",
  unidiff = "Mult(Exp(layer), row:column)"
)
formula <- as.formula(paste("count ~ column:layer +", terms[given[2]]))
start <- function(...) {
  fit <- tryCatch(suppressWarnings(
    gnm(formula, eliminate = line, family = poisson, data = d, verbose = FALSE)
  ), error = function(e) NULL)
  if (is.null(fit)) Inf else deviance(fit)
}
invisible(start())  # R compiles a function on its first calls.
seconds <- system.time(found <- sapply(seq_len(as.integer(given[3])), start))[["elapsed"]]
cat(seconds, format(min(found), digits = 12), "\n")
