"""Reads and grows PyMC models. No other package touches a PyTensor graph."""
