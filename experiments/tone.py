"""A complex tone of random phase in white noise, and the FFT's estimate of its frequency."""

import numpy as np

import estilab


@estilab.model(unknown=["freq", "phase", "amplitude"], period={"freq": 1, "phase": 2 * np.pi})
def tone(n, snr_db, freq, phase, amplitude=1.0):
    """One complex tone in circular white noise, whose power is snr_db under 1."""
    signal = amplitude * np.exp(1j * (2 * np.pi * freq * np.arange(n) + phase))
    return estilab.complex_normal(signal, 10 ** (-snr_db / 10))


@tone.draw
def phase(rng):
    return rng.uniform(-np.pi, np.pi)


@estilab.estimator("freq")
def fft_peak(x, padding: int = 4, refine=True):
    """The periodogram's highest bin; with `refine`, the top of a parabola through the logs around it."""
    size = padding * len(x)
    power = np.abs(np.fft.fft(x, size))
    peak = np.argmax(power)
    if not refine:
        return peak / size
    left, middle, right = np.log(power[peak - 1]), np.log(power[peak]), np.log(power[(peak + 1) % size])
    return (peak + (left - right) / (2 * (left - 2 * middle + right))) / size
