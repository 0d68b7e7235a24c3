"""Random planning problems, each with a right answer that shares no code with the package."""
