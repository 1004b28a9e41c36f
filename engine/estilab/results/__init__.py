"""Tallies as a results table, the HDF5 format, and merging. Imports no Numba."""
