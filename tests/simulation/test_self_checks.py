"""A failed check moves the work to a stronger engine."""

import numpy as np
import pymc as pm
import pytest

import pymc_samplesize as pss
from pymc_samplesize.engines.importance.engine import Ridge, SeveralModes
from pymc_samplesize.engines.importance.sampler import ImportanceSampler
from small_models import design, linear, linear_variance

ARMS = np.array([0.0, 1.0])


def spoil(monkeypatch, method, change, engine=ImportanceSampler):
    original = getattr(engine, method)

    def spoilt(self, *arguments):
        fits = original(self, *arguments)
        change(fits)
        return fits

    monkeypatch.setattr(engine, method, spoilt)


@pytest.mark.parametrize(
    ("spoilt", "engine"), [([ImportanceSampler], "importance"), ([ImportanceSampler, Ridge, SeveralModes], "hmc")]
)
def test_a_miscalibrated_engine_is_replaced(monkeypatch, spoilt, engine):
    for each in spoilt:
        spoil(monkeypatch, "fit", lambda fits: setattr(fits, "variance", fits.variance / 2), each)
    tree = design(linear(ARMS)).simulate(40, datasets=512)
    assert (tree["sample_stats"]["engine"] == engine).all()
    found = tree["posterior_summary"]["variance"].mean().item()
    assert found == pytest.approx(linear_variance(np.resize(ARMS, 40)), rel=0.02)


def test_single_failures_go_on_and_none_is_dropped(monkeypatch):
    spoil(monkeypatch, "fit", lambda fits: fits.ok.__setitem__(slice(None, None, 10), False))
    spoil(monkeypatch, "fit", lambda fits: fits.ok.fill(False), Ridge)
    tree = design(linear(ARMS)).simulate(40, datasets=100)
    assert (tree["sample_stats"]["engine"] == "hmc").sum() == 10
    assert tree["sample_stats"]["passed"].all()
    np.testing.assert_allclose(tree["posterior_summary"]["variance"], linear_variance(np.resize(ARMS, 40)), rtol=0.3)


def test_chains_that_cannot_cross_between_modes_are_refused():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("effect") ** 2, 1, observed=[0.0])
    with pytest.raises(pss.ModelError, match="several modes"):
        design(model, engine="hmc", design_prior={"effect": 2}).precision(200, datasets=16)


def test_verify_agrees_and_reports_diagnostics():
    with pm.Model() as model:
        eta = pm.Normal("base", 1, 0.3) + pm.Normal("effect", 0, 0.3) * ARMS
        pm.Poisson("y", pm.math.exp(eta), observed=[1, 2])
    result = design(model).sample_size(pss.VPVC(0.15)).verify(datasets=6)
    assert result.agrees
    assert result.ratio == pytest.approx(1, abs=0.08)
    assert result.table["r_hat"].max() < 1.02
    assert result.table["ess"].min() > 300
    assert "agrees with the importance engine on 6 fresh studies" in str(result)
