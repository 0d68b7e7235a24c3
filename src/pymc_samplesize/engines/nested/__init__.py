"""Integrates latent effects out before sampling the rest."""
