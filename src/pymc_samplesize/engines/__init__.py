"""Turns batches of data sets into posteriors of the target. Engines know nothing of criteria."""
