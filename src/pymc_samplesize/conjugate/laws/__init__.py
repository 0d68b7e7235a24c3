"""Exact laws over studies."""
