# Makes values.json, which test_comparative.py reads: Rscript values.R > values.json
suppressMessages(library(phytools))
set.seed(1)
numbers <- function(x) paste0("[", paste(sprintf("%.10g", x), collapse = ", "), "]")

case <- function(name, tree, noise) {
  tree <- read.tree(text = write.tree(tree, digits = 6))
  n <- Ntip(tree)
  y <- round(fastBM(tree, nsim = 3) %*% matrix(rnorm(9), 3) + rnorm(3 * n, sd = noise), 3)
  tests <- apply(y, 2, function(x) phylosig(tree, x, test = TRUE, nsim = 5000))
  k <- sapply(tests, `[[`, "K")
  rates <- diag(phyl.vcv(y, vcv(tree), 1)$R)
  ancestors <- fastAnc(tree, y[, 1])
  # K-mult sums each trait's two sums of squares, so it is the mean of K, weighted by the rates.
  sprintf(
    paste0('"%s": {"tree": "%s",\n "values": %s,\n "k": %s, "p": %s, "k_mult": %.10g,\n',
           ' "rates": %s,\n "ancestors": %s}'),
    name, write.tree(tree), numbers(t(y)), numbers(k), numbers(sapply(tests, `[[`, "P")),
    weighted.mean(k, rates), numbers(rates), numbers(sort(ancestors))
  )
}

cases <- c(
  case("dated", pbtree(n = 12, scale = 1), 1),
  case("undated", rtree(12), 0.5),
  case("polytomies", di2multi(pbtree(n = 12, scale = 1), tol = 0.15), 0.5)
)
cat("{", paste(cases, collapse = ",\n"), "}\n", sep = "")
