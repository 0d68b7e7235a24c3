"""A function of n that returns a Bambi model, as one that returns a PyMC model."""

import inspect
from collections.abc import Callable
from typing import Any, Self

import pymc as pm

from pymc_samplesize.model.grow.choice import first_built
from pymc_samplesize.model.read.bambi_copy import detached, is_bambi
from pymc_samplesize.model.read.from_bambi import BambiModel


class BambiFunction:
    """Bambi scales its default priors to the data, so every size takes those of the ``first``."""

    def __init__(self, function: Callable[..., Any], first: Any) -> None:
        self._function, self._spec = function, detached(first)
        self.__signature__ = inspect.signature(function)

    @classmethod
    def of(cls, function: Callable[..., Any]) -> Self | None:
        """None unless the function gives a Bambi model."""
        try:
            first = first_built(function)
        # Reading the function reports its failure properly.
        except Exception:
            return None
        return cls(function, first) if is_bambi(first) else None

    @property
    def first(self) -> BambiModel:
        return BambiModel(self._spec, with_covariates=False)

    def __call__(self, *sizes: int, **others: Any) -> pm.Model:
        spec = detached(self._function(*sizes, **others))
        for name, component in spec.conditional_parameters.items():
            known = self._spec.conditional_parameters[name].terms
            for label, term in component.terms.items():
                if label in known and hasattr(term, "prior"):
                    term.prior = known[label].prior
        for name, component in spec.constant_components.items():
            component.prior = self._spec.constant_components[name].prior
        return BambiModel(spec, with_covariates=False).model
