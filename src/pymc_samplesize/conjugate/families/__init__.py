"""The conjugate families."""
