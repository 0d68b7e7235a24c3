"""What is timed. Each function runs in a fresh process."""

from importlib import import_module


def model_function(name):
    modules = map(import_module, ("reference_models", "further_models", "mixed_models", "further_mixed_models"))
    return next(getattr(module, name) for module in modules if hasattr(module, name))
