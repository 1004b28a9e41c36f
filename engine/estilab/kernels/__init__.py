"""Numba only: lanes, streams, samplers, optimisers and the trial loop. Knows no model."""
