"""What NumPy looks like in compiled code."""
