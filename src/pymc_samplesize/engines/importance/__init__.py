"""Importance sampling around the Laplace approximation."""
