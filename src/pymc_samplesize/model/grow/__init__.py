"""Gives a model at any size."""
