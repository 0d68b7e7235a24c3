"""Answers from a conjugate family. They need neither PyMC nor JAX."""
