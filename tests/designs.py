"""Seeded regression data, and R's fits of them. With R's survival, lme4, nlme, brglm2, sandwich and jsonlite installed,

python tests/designs.py RSCRIPT

writes those fits anew. RandomState is used since its streams never change.
"""

import json
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from scipy import special

FITS = Path(__file__).parent / "regression/r_fits.json"
SEEDS = range(8)


def drawn(seed):
    """X has an intercept and up to 4 other columns. The times have ties. For odd seeds the groups have no effect."""
    rng = np.random.RandomState(seed)
    n, k = rng.randint(45, 140), 2 + seed % 4
    X = np.column_stack([np.ones(n), rng.rand(n) < 0.4, rng.standard_normal((n, k - 2))])
    group = rng.permutation(np.arange(n) ** 2 * 14 // n**2) * 10 - 30
    effects = rng.standard_normal(14)[group // 10 + 3] * (seed % 2 == 0)
    eta, offset = X @ rng.uniform(-0.5, 0.5, k), rng.uniform(-0.3, 0.3, n)
    life, end = rng.weibull(0.6 + seed / 4, n) * np.exp(-eta), rng.uniform(0.3, 4, n)
    return SimpleNamespace(
        X=X,
        group=group,
        offset=offset,
        weights=rng.uniform(0.1, 5, n),
        y=eta + effects + rng.standard_normal(n) * (1 + X[:, 1]),
        binary=(rng.rand(n) < special.expit(eta + offset)) * 1.0,
        separated=np.maximum(X[:, 1], rng.rand(n) < 0.5) if k == 2 else (X[:, 2] > 0.2) * 1.0,
        counts=rng.poisson(np.exp(1 + eta + offset) * rng.gamma(2, 0.5, n)) * 1.0,
        positive=rng.gamma(4, np.exp(eta / 2) / 4),
        time=np.ceil(np.minimum(life, end) * 8) / 8,
        event=life < end,
    )


if __name__ == "__main__":
    data = json.dumps([{name: (x * 1.0).tolist() for name, x in vars(drawn(seed)).items()} for seed in SEEDS])
    subprocess.run([sys.argv[1], FITS.with_suffix(".R"), FITS], input=data, text=True, check=True)
