"""Wires a model and its estimators into compiled steps, and runs them on batches of tasks."""
