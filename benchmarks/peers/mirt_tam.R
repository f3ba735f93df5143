# Fit a file of scores by mirt or TAM, with errors. Prints the CPU seconds and the log-likelihood.
arguments <- commandArgs(TRUE)
program <- arguments[1]
model <- arguments[2]
data <- read.csv(arguments[3])
scores <- data[grep("^q", names(data))]
covariates <- data[grep("^z", names(data))]
suppressMessages(library(program, character.only = TRUE))

with_mirt <- function() {
  fit <- switch(model,
    groups = multipleGroup(scores, 1, factor(data$group), itemtype = "2PL", SE = TRUE,
      invariance = c("slopes", "intercepts", "free_means", "free_var"), verbose = FALSE),
    regression = mirt(scores, 1, "2PL", covdata = covariates, SE = TRUE, verbose = FALSE,
      formula = reformulate(names(covariates))),
    ordered = mirt(scores, 2, "gpcm", SE = TRUE, verbose = FALSE))
  extract.mirt(fit, "logLik")
}

with_tam <- function() {
  quiet <- list(progress = FALSE)
  fit <- switch(model,
    groups = tam.mml.2pl(scores, group = data$group, control = quiet),
    regression = tam.mml.2pl(scores, Y = covariates, control = quiet))
  capture.output(tam.se(fit))
  -fit$ic$deviance / 2
}

seconds <- system.time(found <- if (program == "mirt") with_mirt() else with_tam())
cat(sprintf("\n[%f, %f]\n", seconds[["user.self"]] + seconds[["sys.self"]], found))
