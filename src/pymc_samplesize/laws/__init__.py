"""The law of a statistic over studies."""
