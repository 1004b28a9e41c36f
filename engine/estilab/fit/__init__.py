"""Derivatives, and the search for a likelihood's maximum."""
