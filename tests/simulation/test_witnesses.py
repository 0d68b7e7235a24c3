"""A shortcut that goes wrong in a way that no other check sees is corrected for, or dropped."""

import numpy as np
import pymc as pm
import pytest

import pymc_samplesize as pss
from pymc_samplesize.engines.importance.sampler import ImportanceSampler
from pymc_samplesize.simulation.datasets import draw
from small_models import design, linear

ARMS = np.array([0.0, 1.0])
# Under a design prior there is no calibration check to fall back on.
TRUTH = {"base": 0, "effect": 0.3}
RIGHT = 326


def spoil_fits(monkeypatch, factor):
    weigh = ImportanceSampler.weigh

    def spoilt(*given):
        fits = weigh(*given)
        fits.variance *= factor
        return fits

    monkeypatch.setattr(ImportanceSampler, "weigh", spoilt)


@pytest.mark.parametrize(("factor", "method"), [(0.97, "lean|quick"), (0.8, "ridge")])
def test_a_biased_engine(factor, method, monkeypatch):
    spoil_fits(monkeypatch, factor)
    plan = design(linear(ARMS), design_prior=TRUTH).sample_size(pss.APVC(0.11))
    assert plan.n == pytest.approx(RIGHT, abs=1)
    assert plan.diagnostics["method"] in method


@pytest.mark.parametrize("call", ["sample_size", "precision"])
def test_a_short_form_that_loses_rows(call, monkeypatch):
    pairs = draw._normal_pairs
    monkeypatch.setattr(
        draw, "_normal_pairs", lambda term, theta, rows, rng: pairs(term, theta, (rows[0], 0.8 * rows[1]), rng)
    )
    study = design(linear(ARMS), design_prior=TRUTH)
    if call == "sample_size":
        assert study.sample_size(pss.APVC(0.11)).n == RIGHT
    else:
        assert study.precision(RIGHT)["u2_mean"].item() == pytest.approx(0.11**2, rel=0.004)


def test_the_plan_reports_its_confirmation():
    with pm.Model() as model:
        pm.Logistic("y", pm.Normal("base") + pm.Normal("effect") * ARMS, 1, observed=ARMS)
    plan = design(model).sample_size(pss.APVC(0.02))
    assert plan.n_interval[0] <= 12 / 0.02**2 <= plan.n_interval[1]
    assert plan.diagnostics["thinned"]
    assert min(plan.diagnostics["refitted"], plan.diagnostics["resimulated"]) >= 16
    assert "simulated afresh without shortcuts" in plan.diagnostics["details"]
