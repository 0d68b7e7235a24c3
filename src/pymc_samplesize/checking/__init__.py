"""Frequentist checks of credible intervals."""
