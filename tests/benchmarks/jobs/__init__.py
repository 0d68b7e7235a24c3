"""What is timed. Each function runs in a fresh process."""

from importlib import import_module


def model_function(name):
    names = "reference_models", "further_models", "untuned_models", "mixed_models", "further_mixed_models"
    return next(getattr(module, name) for module in map(import_module, names) if hasattr(module, name))
