"""Finds the sample size: roughly from the Fisher information, then exactly from simulated studies."""
