"""Bambi models as input."""

import bambi as bmb
import numpy as np
import pandas as pd
import pytest

import pymc_samplesize as pss
from small_models import design

RNG = np.random.default_rng(0)
DATA = pd.DataFrame(
    {
        "x": RNG.normal(10, 2, 40),
        "arm": ["a", "b"] * 20,
        "site": np.repeat(list("pqrst"), 8),
        "y": RNG.normal(size=40),
    }
)
KNOWN = {"sigma": 1, "Intercept": 0, "x": 0, "arm": 0}


def least_squares_variance(frame, column):
    matrix = np.column_stack([np.ones(len(frame)), frame["x"], frame["arm"] == "b"])
    return np.linalg.inv(matrix.T @ matrix / len(frame))[column, column]


def test_default_priors_are_frozen_and_shown():
    model = bmb.Model("y ~ x + arm", DATA)
    plan = design(model, "x", design_prior=KNOWN).sample_size(pss.APVC(0.02))
    assert plan.n == pytest.approx(least_squares_variance(DATA, 1) / 0.02**2, rel=0.02)
    assert "sigma ~ HalfStudentT(nu: 4" in str(plan)
    assert not model.built


def test_default_priors_as_the_design_prior():
    plan = design(bmb.Model("y ~ x + arm", DATA), "x").sample_size(pss.APVC(0.02))
    # A half Student-t with 4 degrees of freedom has mean square twice its squared scale.
    expected = 2 * DATA["y"].var(ddof=0) * least_squares_variance(DATA, 1) / 0.02**2
    assert plan.n == pytest.approx(expected, rel=0.04)


def test_intercept_is_the_one_that_bambi_reports():
    tree = design(bmb.Model("y ~ x + arm", DATA), "Intercept", design_prior=KNOWN | {"x": 2}).simulate(
        4000, datasets=64
    )
    summary = tree["posterior_summary"]
    assert summary["variance"].mean().item() == pytest.approx(least_squares_variance(DATA, 0) / 4000, rel=0.03)
    assert abs(summary["mean"].mean().item()) < 0.1


def test_covariates_by_bambi_column():
    frame = pd.DataFrame({"x": [0, 1, 5, 9, 9, 3], "arm": list("aaaabb")})
    planned = design(bmb.Model("y ~ x + arm", DATA), "arm", covariates=frame, design_prior=KNOWN)
    found = planned.precision(1200, datasets=128)["u2_mean"].item()
    assert found == pytest.approx(least_squares_variance(frame, 2) / 1200, rel=0.02)
    with pytest.raises(pss.ModelError, match="Bambi cannot read"):
        design(bmb.Model("y ~ x + arm", DATA), "arm", covariates=frame[["x"]])


def test_growing_a_grouping_column():
    planned = design(bmb.Model("y ~ arm + (1|site)", DATA), "arm", grow="site", design_prior={"sigma": 1})
    assert planned.precision(12, datasets=256)["u2_mean"].item() == pytest.approx(4 / 96, rel=0.06)
