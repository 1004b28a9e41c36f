"""A point source on a camera, as in localisation microscopy and astrometry."""

from math import erf

import numpy as np
from scipy import stats

import estilab

EDGES = np.arange(-4.5, 5)  # of nine pixels


def shares(centre, blur):
    """Of a Gaussian spot's light that falls on each column of pixels."""
    return np.diff(np.array([erf((edge - centre) / (blur * np.sqrt(2))) / 2 for edge in EDGES]))


@estilab.model(unknown=["x", "y", "photons", "background"], bounds={"photons": (0, None), "background": (0, None)})
def spot(x, y, photons, background, blur=1.2):
    """Poisson counts on 9 × 9 pixels: a Gaussian spot, and an even background in each pixel."""
    return stats.poisson(photons * np.outer(shares(x, blur), shares(y, blur)) + background)


@spot.start
def _(image):
    """The centre of the frame, with the light shared evenly between the spot and the background."""
    return 0.0, 0.0, image.sum() / 2, image.mean() / 2


@estilab.estimator("x")
def centroid(image):
    return np.sum(image.sum(axis=1) * (EDGES[:-1] + 0.5)) / image.sum()
