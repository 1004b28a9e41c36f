"""What a run knows, and a results file keeps. Imports no Numba."""
