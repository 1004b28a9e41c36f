"""The Model and Estimator interface, and the built-in models: one file each."""
