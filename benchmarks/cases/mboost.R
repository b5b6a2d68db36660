# Serves boosting.py: evaluates each line of input and answers with one line of numbers.
suppressMessages(library(mboost))

load_problem <- function(path, n_rows, n_test, n_features, classify) {
  source <- file(path, "rb")
  on.exit(close(source))
  read_rows <- function(n) {
    values <- readBin(source, "double", n * n_features)
    matrix(values, n, byrow = TRUE, dimnames = list(NULL, paste0("x", seq_len(n_features))))
  }
  features <- read_rows(n_rows)
  targets <- readBin(source, "double", n_rows)
  test_features <<- read_rows(n_test)
  y <<- if (classify) factor(targets) else targets
  loss <<- if (classify) Binomial() else Gaussian()
  x <<- cbind("(Intercept)" = 1, features)
  examples <<- data.frame(features, y = y)
  0
}

predict_test <- function(model) {
  rows <- if (inherits(model, "glmboost")) {
    cbind("(Intercept)" = 1, test_features)
  } else {
    data.frame(test_features)
  }
  link <- suppressWarnings(predict(model, newdata = rows))
  if (is.factor(y)) as.numeric(link > 0) else link
}

requests <- file("stdin", "r")
cat("ready\n")
while (length(request <- readLines(requests, 1))) {
  cat(eval(parse(text = request)), "\n")
  flush(stdout())
}
