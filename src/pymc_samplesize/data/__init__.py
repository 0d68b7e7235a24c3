"""Rows, tiles, frames and arms, with no PyMC."""
