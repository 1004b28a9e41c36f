"""A pulse on a carrier, which arrives in white noise at a time that is uniform over a window."""

import numpy as np
from scipy import stats

import estilab

TIMES = np.arange(112.0)
EARLIEST, WINDOW = 32.0, 48.0
WIDTH, CYCLE = 9.0, 4.0  # of the envelope and of the carrier, in samples


def pulse(delay):
    """Of unit energy."""
    t = TIMES - delay
    return np.exp(-((t / WIDTH) ** 2) / 2) * np.cos(2 * np.pi * t / CYCLE) / np.sqrt(WIDTH * np.sqrt(np.pi) / 2)


DELAYS = np.linspace(EARLIEST, EARLIEST + WINDOW, 1921)
PULSES = np.array([pulse(delay) for delay in DELAYS])


@estilab.model(unknown=["delay"])
def delayed_pulse(delay, snr_db):
    """112 samples of a pulse in white noise. The SNR is its energy over the noise's variance."""
    return stats.norm(pulse(delay), 10 ** (-snr_db / 20))


@delayed_pulse.draw
def delay():
    return stats.uniform(EARLIEST, WINDOW)


@estilab.estimator("delay")
def matched_filter(x):
    """The delay whose pulse correlates best with the data, on a grid of a fortieth of a sample."""
    return DELAYS[np.argmax(PULSES @ x)]


@estilab.estimator("delay")
def posterior_mean(x, snr_db):
    """The least MSE that any estimator can have."""
    fits = PULSES @ x * 10 ** (snr_db / 10)
    weights = np.exp(fits - fits.max())
    return np.sum(weights * DELAYS) / weights.sum()
