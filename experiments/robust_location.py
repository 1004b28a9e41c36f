"""Normal data of which a share comes from a far wider normal, and Huber's estimate of their centre."""

import numpy as np

import estilab


@estilab.model(unknown=["mu"])
def contaminated(rng, n, mu, share, spread=10.0):
    """N(mu, 1), but N(mu, spread²) with the probability `share`."""
    return mu + rng.standard_normal(n) * np.where(rng.random(n) < share, spread, 1.0)


@contaminated.log_likelihood
def _(x, mu, share, spread):
    squares = (x - mu) ** 2 / 2
    return np.sum(np.log((1 - share) * np.exp(-squares) + share / spread * np.exp(-squares / spread**2)))


@estilab.estimator("mu")
def huber(x, k=1.345):
    """Huber's M-estimate, with the scale fixed at the normalised median absolute deviation."""
    centre = np.median(x)
    reach = k * 1.4826 * np.median(np.abs(x - centre))
    for iteration in range(1, 101):
        step = np.clip(x - centre, -reach, reach).mean()
        centre += step
        if abs(step) < 1e-8 * reach:
            return estilab.Estimate(centre, iterations=iteration)
    return estilab.Estimate(centre, converged=False)
