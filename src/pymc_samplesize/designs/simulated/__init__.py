"""Answers from simulated studies."""
