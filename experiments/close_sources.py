"""Directions of arrival at a line of eight sensors, half a wavelength apart."""

import numpy as np

import estilab

SENSORS = 8


def steering(degrees):
    """Sensors × directions."""
    return np.exp(1j * np.pi * np.outer(np.arange(SENSORS), np.sin(np.radians(degrees))))


SCAN = np.linspace(-30, 30, 601)
SCAN_STEERING = steering(SCAN)


@estilab.model(unknown=["angles", "powers", "snr_db"], unordered=[("angles", "powers")], bounds={"angles": (-90, 90)})
def array_snapshots(n, angles: np.ndarray, snr_db, powers=(1.0, 1.0)):
    """n snapshots of uncorrelated, circular normal sources in white noise. The angles are in degrees."""
    a = steering(angles)
    covariance = (a * powers) @ a.conj().T + 10 ** (-snr_db / 10) * np.eye(SENSORS)
    return estilab.iid(estilab.complex_normal(np.zeros(SENSORS), cov=covariance), n)


def signal_subspace(x):
    return np.ascontiguousarray(np.linalg.eigh(x.T @ x.conj())[1][:, -2:])


@estilab.estimator("angles")
def music(x):
    """The two deepest dips of the noise subspace's response, each refined by a parabola. With only one it fails."""
    leak = SENSORS - np.sum(np.abs(signal_subspace(x).conj().T @ SCAN_STEERING) ** 2, axis=0)
    dips = 1 + np.flatnonzero((leak[1:-1] < leak[:-2]) & (leak[1:-1] <= leak[2:]))
    if len(dips) < 2:
        return np.full(2, np.nan)
    best = dips[np.argsort(leak[dips])[:2]]
    left, middle, right = leak[best - 1], leak[best], leak[best + 1]
    return SCAN[best] + (SCAN[1] - SCAN[0]) * (left - right) / (2 * (left - 2 * middle + right))


@estilab.estimator("angles")
def esprit(x):
    """From the rotation between the first seven sensors and the last seven, by least squares."""
    subspace = signal_subspace(x)
    rotation = np.linalg.lstsq(subspace[:-1], subspace[1:])[0]
    return np.degrees(np.arcsin(np.angle(np.linalg.eigvals(rotation)) / np.pi))
