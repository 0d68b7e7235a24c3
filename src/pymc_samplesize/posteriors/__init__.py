"""Batches of posteriors of the target, exact or tabulated, as criteria read them."""
