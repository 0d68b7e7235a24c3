"""Printing computes nothing, and plans and designs can be copied."""

import copy
import pickle

import bambi as bmb
import numpy as np
import pandas as pd
import pymc as pm
import pytest

import pymc_samplesize as pss
from pymc_samplesize.designs.exact.solution import ExactSolution
from pymc_samplesize.designs.simulated.solution import SimulatedSolution
from small_models import conjugate, design, linear


def with_bambi():
    rows = pd.DataFrame({"y": [0.0, 1, 2, 1], "x": [0.0, 1, 0, 1]})
    return design(bmb.Model("y ~ x", rows), "x", design_prior={"sigma": 1})


DESIGNS = {
    "class": lambda: pss.PoissonDesign(6.25, 2.5, random_seed=1),
    "recognised": lambda: design(conjugate("poisson", {"a": 4, "b": 2})[0]),
    "functions": lambda: design(linear([0.0, 1.0], as_data=True), covariates=lambda n, rng: {"x": rng.normal(size=n)}),
    "bambi": with_bambi,
}


@pytest.mark.parametrize("name", DESIGNS)
def test_printing_and_copying(name, monkeypatch):
    original = DESIGNS[name]()
    goals = [pss.VPVC(0.15), pss.Statistic(lambda posterior: posterior.sd, 0.5)]
    plan = original.sample_size(goals, rtol=0.05, cost=lambda **sizes: sum(sizes.values()))
    with monkeypatch.context() as patched:
        for kind in (ExactSolution, SimulatedSolution):
            patched.setattr(kind, "detail", None)
        patched.setattr(pss.Asymptotics, "protection", None)
        printed = str(plan)
        assert "Sample size" in plan._repr_html_()
    assert all(f"plan.{each} works out" in " ".join(printed.split()) for each in plan.deferred)
    for duplicate in (copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))):
        twin = duplicate(plan)
        assert str(twin) == printed
        assert twin.n_apvc == plan.n_apvc < plan.n + 1
        assert duplicate(original).sample_size(goals[0], rtol=0.05) == original.sample_size(goals[0], rtol=0.05)
    assert str(plan) == printed


def test_a_copy_has_the_data_that_the_design_read():
    model = linear([0.0, 1.0], as_data=True)
    original = design(model)
    pm.set_data({"x": [0.0, 10.0]}, model=model)
    twin = pickle.loads(pickle.dumps(original))
    assert twin.sample_size(pss.APVC(0.11)).n == original.sample_size(pss.APVC(0.11)).n == 326
    np.testing.assert_array_equal(model["x"].get_value(), [0, 10])
