# CPU seconds and the order effect of BTm on a list of contests with one covariate.
suppressMessages(library(BradleyTerry2))
games <- read.csv(commandArgs(TRUE)[1])
players <- sort(unique(c(games$model_a, games$model_b)))
first <- data.frame(player = factor(games$model_a, players), ahead = 1, style = games$style)
second <- data.frame(player = factor(games$model_b, players), ahead = 0, style = 0)
won <- as.numeric(games$winner == "model_a")
times <- sapply(1:2, function(turn) {
  system.time(model <<- BTm(won, first, second, ~ player + ahead + style, "player"))[["user.self"]]
})
cat("[", min(times), ", [", paste(coef(model)[c("ahead", "style")], collapse = ","), "]]\n")
