"""Simulates studies, has the engines fit them, and gives the law of their statistics."""
