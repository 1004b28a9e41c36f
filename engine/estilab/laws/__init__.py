"""One file for each distribution, with SciPy's name and parameters, and what makes a data set's law of them."""
