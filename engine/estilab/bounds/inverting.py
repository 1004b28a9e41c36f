"""Inverting information matrices, whatever the parameters' units."""

import numpy as np

_LEAST_EIGENVALUE = 2e-14  # of a Fisher matrix with ones on its diagonal. Rounding then costs the bound about 1%


def invert(matrices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The inverses, and for each a reason if it has none."""
    k = matrices.shape[-1]
    root = np.sqrt(np.einsum("...ii->...i", matrices))
    scale = root[..., :, None] * root[..., None, :]
    finite = np.isfinite(matrices).all(axis=(-1, -2))
    usable = finite & (root > 0).all(axis=-1)
    # With exact ones on the diagonal, no cell's inverse depends on the cells that are inverted with it.
    unit = np.where(usable[..., None, None] & ~np.eye(k, dtype=bool), matrices / scale, np.eye(k))
    if np.any(unit * (1 - np.eye(k))):
        usable &= np.linalg.eigvalsh(unit)[..., 0] > _LEAST_EIGENVALUE
        unit = np.linalg.inv(np.where(usable[..., None, None], unit, np.eye(k)))
    reason = np.full(usable.shape, "", object)
    reason[~usable] = "the Fisher matrix is singular: the parameters are not identified"
    reason[~finite] = "the information is not finite: the truth is on a boundary, or the model is irregular there"
    return np.where(usable[..., None, None], unit / scale, np.nan), reason
