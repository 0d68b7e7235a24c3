"""The distributions and special functions behind the closed forms."""
