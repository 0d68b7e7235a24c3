"""Makes the data sets."""
