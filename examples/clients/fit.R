# Fit a table in one dimension. Needs httr and jsonlite. Usage: Rscript fit.R TABLE.csv
library(httr)
library(jsonlite)

file <- commandArgs(trailingOnly = TRUE)
if (length(file) != 1) stop("Usage: Rscript fit.R TABLE.csv")
url <- sub("/$", "", Sys.getenv("EGM_URL", "http://127.0.0.1:8000"))
key <- Sys.getenv("EGM_API_KEY")
headers <- c(Prefer = "wait=30", if (nzchar(key)) c(Authorization = paste("Bearer", key)))

fail <- function(problem) {
  faults <- lapply(problem$errors, function(e) paste0("\n  ", e$pointer, e$parameter, ": ", e$detail))
  stop(problem$code, ": ", problem$detail, unlist(faults), call. = FALSE)
}

call_egm <- function(method, path, ...) {
  response <- VERB(method, paste0(url, path), add_headers(.headers = headers), ...)
  text <- content(response, "text", encoding = "UTF-8")
  if (http_type(response) == "application/problem+json") fail(parse_json(text))
  stop_for_status(response)
  parse_json(text)
}

table <- call_egm("POST", "/v1/tables", body = upload_file(file, "application/octet-stream"))
request <- list(table = list(id = table$id), model = list(dimensions = 1))
job <- call_egm("POST", "/v1/fits", body = request, encode = "json")

# A 202 means that the fit outlasted the wait. Each poll waits again, so none needs a sleep.
while (job$status %in% c("queued", "running")) {
  job <- call_egm("GET", paste0("/v1/fits/", job$id))
}
if (!is.null(job$error)) fail(job$error)
if (job$status != "succeeded") stop(job$status, call. = FALSE)

result <- job$result
positions <- sapply(result$rows$coordinates, function(point) if (is.null(point)) NA else point[[1]])
cat(sprintf("deviance %.4f on %d df\n", result$deviance, result$df))
cat(sprintf("%s %.4f\n", unlist(result$rows$labels), positions), sep = "")
