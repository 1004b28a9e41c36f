"""All that extends Numba or reaches into it: its cache, our types, and users' code."""
