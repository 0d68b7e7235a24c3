"""Short forms of large studies keep their rare events and their rare rows."""

import numpy as np
import pymc as pm
import pytest
from scipy import special, stats

import pymc_samplesize as pss
from small_models import design

ARMS = np.array([0, 1])


def power_of_counts(control, treated):
    """With flat priors on the log rates, the posterior probability of a lower rate is a Beta probability."""
    first, second = np.ogrid[1:200, 1:200]
    claimed = special.betainc(second, first, 0.5) > 0.975
    return (stats.poisson.pmf(first, control) * stats.poisson.pmf(second, treated) * claimed).sum()


@pytest.mark.parametrize(("family", "n"), [("exponential", 150_000), ("weibull", 10**7), ("scaled", 20_000)])
def test_rare_deaths(family, n):
    """Each is an Exponential. PyMC need not be able to invert it."""
    with pm.Model() as model:
        rate = pm.math.exp(pm.Flat("base") + pm.Flat("effect") * ARMS)
        time = {"exponential": pm.Exponential.dist(rate), "weibull": pm.Weibull.dist(1, 1 / rate)}.get(family)
        time = pm.CustomDist.dist(rate, dist=scaled) if time is None else time
        pm.Censored("y", time, lower=None, upper=1.0, observed=[0.5, 1.0])
    trial = design(model, design_prior={"base": np.log(80 / n), "effect": np.log(0.5)})
    found = trial.operating_characteristics(n, pss.Assurance(below=0, posterior_prob=0.975), datasets=1024)
    assert found["assurance"].item() == pytest.approx(power_of_counts(40, 20), abs=3 * found["assurance_se"].item())


def scaled(rate, size):
    return pm.Exponential.dist(1, size=size) / rate


def test_rare_counts_in_many_distinct_rows():
    offset = 1e-3 * np.random.default_rng(0).normal(size=200)
    with pm.Model() as model:
        pm.Poisson("y", pm.math.exp(pm.Flat("effect") + offset), observed=np.zeros(200, int))
    found = design(model, design_prior={"effect": np.log(1e-4)}).precision(250_000, datasets=512)
    events = np.arange(1, 100)
    expected = stats.poisson.pmf(events, 25) @ special.polygamma(1, events)
    assert found["u2_mean"].item() == pytest.approx(expected, abs=3 * found["u2_mean_se"].item())


def test_rare_rows_keep_their_luck_when_the_rest_are_thinned():
    """100 of 200,000 rows are exposed. A logistic error has the information 1/3."""
    exposed = 1.0 * (np.arange(2000) == 0)
    with pm.Model() as model:
        pm.Logistic("y", pm.Flat("base") + pm.Flat("effect") * exposed, 1, observed=np.zeros(2000))
    study = design(model, design_prior={"base": 0, "effect": 0.4})
    found = study.operating_characteristics(200_000, pss.Assurance(above=0, posterior_prob=0.975), datasets=1024)
    assert found["assurance"].item() == pytest.approx(stats.norm.cdf(0.4 / np.sqrt(0.03) - 1.96), abs=0.045)
    assert found["rmse"].item() == pytest.approx(np.sqrt(0.03), rel=0.06)
    assert found["coverage"].item() == pytest.approx(0.95, abs=0.02)


def test_a_few_dozen_deaths_in_millions_under_a_flat_prior():
    with pm.Model() as model:
        time = pm.Exponential.dist(pm.math.exp(pm.Flat("effect")))
        pm.Censored("y", time, lower=None, upper=365.0, observed=[10.0, 365.0])
    rare = design(model, design_prior={"effect": np.log(40 / 365 / 8e6)})
    found = rare.precision(8_000_000, datasets=512)
    # The posterior of the rate is a Gamma, whose shape is the number of deaths.
    deaths = np.arange(1, 200)
    right = stats.poisson.pmf(deaths, 40) @ special.polygamma(1, deaths)
    assert found["u2_mean"].item() == pytest.approx(right, rel=0.03)
    plan = rare.sample_size(pss.APVC(right**0.5), rtol=0.03)
    assert plan.expected_events["y"] == pytest.approx(40 * plan.n / 8e6, rel=0.001)
