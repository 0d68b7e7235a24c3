"""A plan as a page, and as a file."""
