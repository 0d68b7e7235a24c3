"""What is timed. Each function runs in a fresh process."""

from importlib import import_module


def model_function(name):
    return getattr(import_module("reference_models"), name, None) or getattr(import_module("further_models"), name)
