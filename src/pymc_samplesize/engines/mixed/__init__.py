"""Integrates latent values out, and samples the few hyperparameters that are left."""
