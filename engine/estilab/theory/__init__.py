"""Truths, Fisher information, bounds and exact enumeration."""
