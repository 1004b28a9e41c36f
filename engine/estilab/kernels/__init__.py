"""Streams, samplers, stages and the trial loop. Knows no model."""
