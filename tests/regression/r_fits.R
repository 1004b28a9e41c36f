# Fits the data sets on standard input, for tests/designs.py.
suppressMessages(for (name in c("survival", "lme4", "nlme", "brglm2", "sandwich", "jsonlite")) library(name, character.only = TRUE))
tight <- glm.control(epsilon = 1e-15, maxit = 200)
both <- function(coef, cov, ...) list(coef = I(unname(coef)), se = I(unname(sqrt(diag(as.matrix(cov))))), ...)

hazards <- function(d, dist) {
  f <- survreg(Surv(d$time, d$event) ~ d$X - 1, dist = dist, control = survreg.control(rel.tolerance = 1e-14, maxiter = 200))
  b <- coef(f)
  slopes <- cbind(-diag(length(b)), b)[, seq_len(ncol(vcov(f)))] / f$scale
  both(-b[-1] / f$scale, (slopes %*% vcov(f) %*% t(slopes))[-1, -1],
       shape = 1 / f$scale, scale = exp(b[[1]]), log_likelihood = f$loglik[2])
}

firth <- function(d, y, family) {
  f <- glm(y ~ d$X - 1, family = family, offset = d$offset, method = "brglmFit", type = "AS_mean", epsilon = 1e-12, maxit = 5000,
           start = rep(0, ncol(d$X)), slowit = 0.5)
  both(coef(f), vcov(f), log_likelihood = as.numeric(logLik(f)))
}

mixed <- function(d) {
  frame <- data.frame(y = d$y, g = factor(d$group), X = I(d$X))
  criterion <- lmer(y ~ X - 1 + (1 | g), frame, devFunOnly = TRUE)
  slope <- function(s) (criterion(sqrt(s + 2e-5)) - criterion(sqrt(s))) / 2e-5  # lme4's own search stops at four digits
  ratio <- if (slope(0) > 0) 0 else uniroot(slope, c(0, 50), tol = 1e-14)$root + 1e-5
  f <- suppressMessages(lmer(y ~ X - 1 + (1 | g), frame, start = sqrt(ratio), control = lmerControl(optimizer = NULL)))
  both(fixef(f), vcov(f), variances = as.data.frame(VarCorr(f))$vcov, log_likelihood = as.numeric(logLik(f)),
       within_df = lme(y ~ X[, -1], frame, ~ 1 | g)$fixDF$X[[2]])
}

fits <- lapply(fromJSON(file("stdin"), simplifyDataFrame = FALSE), function(d) {
  logistic <- glm(d$binary ~ d$X - 1, family = binomial, offset = d$offset, control = tight)
  logistic <- update(logistic, start = coef(logistic))  # so that its weights are those of the final fit
  kept <- d$weights * (d$weights > 1)
  weighted <- lm(d$y ~ d$X - 1, weights = kept)
  cox <- coxph(Surv(d$time, d$event) ~ d$X[, -1], control = coxph.control(eps = 1e-12, toler.chol = 1e-14))
  list(
    weibull = hazards(d, "weibull"), exponential = hazards(d, "exponential"), mixed = mixed(d),
    cox = both(coef(cox), vcov(cox), log_likelihood = cox$loglik[2]),
    firth = firth(d, d$binary, binomial), separated = firth(d, d$separated, binomial), firth_counts = firth(d, d$counts, poisson),
    HC1 = both(coef(logistic), vcovHC(logistic, "HC1")), HC2 = both(coef(logistic), vcovHC(logistic, "HC2")),
    HC3 = both(coef(logistic), vcovHC(logistic, "HC3")),
    zero_weights = both(coef(weighted), vcov(weighted), log_likelihood = as.numeric(logLik(weighted)))
  )
})
writeLines(c("[", paste(sapply(fits, toJSON, auto_unbox = TRUE, digits = I(10)), collapse = ",\n"), "]"), commandArgs(TRUE)[1])
