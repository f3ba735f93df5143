# CPU seconds and difficulties of a conditional Rasch fit with errors, and its people's abilities.
suppressMessages(library(psychotools))
answers <- as.matrix(read.csv(commandArgs(TRUE)[1]))
times <- sapply(1:5, function(turn) {
  system.time({ model <<- raschmodel(answers); vcov(model); personpar(model) })[["user.self"]]
})
cat("[", min(times), ", [", paste(itempar(model), collapse = ","), "]]\n")
