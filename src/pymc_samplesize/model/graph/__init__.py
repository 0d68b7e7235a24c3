"""Tools for PyTensor graphs, and their translation to NumPy and JAX."""
