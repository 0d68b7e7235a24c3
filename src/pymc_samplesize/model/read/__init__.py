"""Reads a model's parameters, target, likelihood and latent structure."""
