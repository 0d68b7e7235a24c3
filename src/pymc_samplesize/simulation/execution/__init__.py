"""Runs the fits, and keeps finished work."""
