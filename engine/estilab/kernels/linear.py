"""Small symmetric systems, without the cost and the exceptions of LAPACK."""

import numpy as np

from estilab.compiler import inline, lean, sqrt


@lean
def cholesky(matrix: np.ndarray, factor: np.ndarray) -> bool:
    """Fill the lower triangle of `factor` from that of `matrix`. False if it is not positive definite."""
    for i in range(len(matrix)):
        for j in range(i + 1):
            rest = matrix[i, j]
            for k in range(j):
                rest -= factor[i, k] * factor[j, k]
            if j < i:
                factor[i, j] = rest * (1 / factor[j, j])
            elif rest > 1e-13 * matrix[i, i] and rest > 0.0:
                factor[i, i] = sqrt(rest)
            else:
                return False
    return True


@lean
def forward(factor: np.ndarray, x: np.ndarray) -> float:
    """Replace x by L⁻¹x, and return its squared length, which is xᵀ(LLᵀ)⁻¹x."""
    length = 0.0
    for i in range(len(x)):
        rest = x[i]
        for k in range(i):
            rest -= factor[i, k] * x[k]
        x[i] = rest * (1 / factor[i, i])  # the division need not wait for the sum
        length += x[i] * x[i]
    return length


@lean
def backward(factor: np.ndarray, x: np.ndarray) -> None:
    """Replace x by L⁻ᵀx."""
    for i in range(len(x) - 1, -1, -1):
        rest = x[i]
        for k in range(i + 1, len(x)):
            rest -= factor[k, i] * x[k]
        x[i] = rest * (1 / factor[i, i])


@inline
def solve(factor: np.ndarray, x: np.ndarray) -> None:
    """Replace x by (LLᵀ)⁻¹x."""
    forward(factor, x)
    backward(factor, x)
