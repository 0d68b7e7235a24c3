"""A handler catches only the failure that it is meant for."""

import numpy as np
import pymc as pm
import pytest

import pymc_samplesize as pss
from pymc_samplesize.model.read import terms
from pymc_samplesize.search.solver import Solver
from small_models import design, linear

ARMS = np.array([0.0, 1.0])


def test_a_failing_density_is_not_called_a_time_series():
    def logp(value, mu):
        raise RuntimeError("no such table")

    with pm.Model() as model:
        pm.CustomDist("y", pm.Normal("effect"), logp=logp, random=lambda mu, rng, size: mu, observed=np.zeros(4))
    with pytest.raises(pss.ModelError, match=r"cannot be evaluated.*no such table"):
        design(model)


def test_a_fault_of_ours_is_not_hidden(monkeypatch):
    monkeypatch.setattr(terms, "resize", None)
    with pytest.raises(TypeError, match="not callable"):
        design(linear(ARMS))


def test_a_refusal_is_not_taken_for_the_edge_of_the_support(monkeypatch):
    def refuse(*_):
        raise pss.ModelError("could not be fitted")

    monkeypatch.setattr(Solver, "chance", refuse)
    with pytest.raises(pss.ModelError, match="could not be fitted"):
        design(linear(ARMS)).smallest_effect(100, pss.Assurance(above=0))


def test_a_threshold_outside_the_support_has_no_type_one_error():
    result = pss.PoissonDesign(2, 2, random_seed=1).sequential(pss.Assurance(above=0), [5, 10], datasets=100)
    assert result.type_one_error is None
