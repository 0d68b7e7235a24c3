"""Chooses the true values."""
