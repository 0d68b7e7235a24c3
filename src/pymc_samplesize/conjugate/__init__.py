"""Exact laws of the posterior variance in conjugate models, on NumPy and scipy.special alone."""
