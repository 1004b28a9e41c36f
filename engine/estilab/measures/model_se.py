"""The root mean square of the standard errors that an estimator gives, and that over their true value."""

import numpy as np

from estilab.measures import Column, Measured, Sums, mean, measure, root


@measure(Column("model_se", scale="log"), Column("se_ratio", ideal=1))
def model_se(s: Sums) -> Measured:
    given, (variance, variance_mcse) = s["ses"], s.measured["variance"]
    v, v_mcse = mean(s["v1"], s["v2"], given)
    se2 = np.maximum(s.frames["se2"] + v, 0)
    model_se, mcse = (s.scale * x for x in root(se2, v_mcse))
    together = (s["vd2"] - 2 * s.m1 * s["vd1"]) / given + v * (s.m1**2 - s.m2)  # Cov(se², (error − bias)²)
    relative = (v_mcse / se2) ** 2 + (variance_mcse / variance) ** 2 - 2 * together / (s.count * se2 * s.m2)
    ratio = model_se / np.sqrt(variance)
    return {"model_se": (model_se, mcse), "se_ratio": (ratio, ratio * np.sqrt(np.maximum(relative, 0)) / 2)}
