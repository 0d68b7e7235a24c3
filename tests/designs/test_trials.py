"""Operating characteristics, the reverse questions, and sequential designs."""

import numpy as np
import pymc as pm
import pytest
from scipy import stats

import pymc_samplesize as pss
from small_models import design, linear

CLAIM = pss.Assurance(above=0, posterior_prob=0.975)
LOOKS = [40, 80, 120, 160]


@pytest.fixture(scope="module", params=["exact", "simulated"])
def trial(request):
    """Either way, the estimate of the effect has variance 4 / n."""
    if request.param == "exact":
        with pm.Model() as model:
            pm.Normal("y", pm.Normal("effect", 0, 1e4), 2, observed=[0.0])
        return design(model, design_prior={"effect": 0.5})
    return design(linear([0, 1], prior_sd=1e4), design_prior={"base": 0, "effect": 0.5})


def close(table, name, expected):
    assert abs(table[name].item() - expected) <= 3.5 * table[f"{name}_se"].item() + 1e-6


def test_power_false_positives_and_errors_of_sign_and_size(trial):
    table = trial.operating_characteristics(16, pss.Assurance(outside=0, posterior_prob=0.975), truth={"effect": 0.2})
    estimate, edge = stats.norm(0.2, 0.5), stats.norm.ppf(0.975) * 0.5
    power = estimate.sf(edge) + estimate.cdf(-edge)
    close(table, "power", power)
    close(table, "sign_error", estimate.cdf(-edge) / power)
    close(table, "exaggeration", (estimate.expect(abs, lb=edge) + estimate.expect(abs, ub=-edge)) / power / 0.2)
    for name, value in {"bias": 0, "rmse": 0.5, "coverage": 0.95}.items():
        close(table, name, value)
    assert table["ceiling"] == 1
    assert np.isnan(table["false_positive_rate"])
    null = trial.operating_characteristics([16, 400], CLAIM, truth={"effect": 0}).sel(n=400)
    close(null, "false_positive_rate", 0.025)
    assert null["ceiling"].item() == pytest.approx(0.025)


def test_what_a_size_buys(trial):
    assert trial.achievable([100, 400]).values == pytest.approx([0.2, 0.1], rel=1e-3)
    assert trial.achievable(100, pss.ALC).item() == pytest.approx(0.784, rel=1e-3)
    for claim, side in ((CLAIM, 1), (pss.Assurance(below=0, posterior_prob=0.975), -1)):
        found = trial.smallest_effect(100, claim)
        assert abs(found.item() - side * 0.2 * stats.norm.ppf([0.975, 0.8]).sum()) <= 3 * found["se"].item() + 1e-6
        assert found["se"] < 0.01


def test_smallest_effect_near_a_bound_and_through_another_variable():
    rate = pss.BernoulliDesign(1, 1).smallest_effect(30, pss.Assurance(above=0.8)).item()
    least = np.argmax(stats.beta.sf(0.8, 1 + np.arange(31), 31 - np.arange(31)) > 0.95)
    assert stats.binom.sf(least - 1, 30, rate) == pytest.approx(0.8)
    scaled = design(linear([0, 1], prior_sd=1e4), lambda m: 1 - 2 * m["effect"], design_prior={"base": 0, "effect": 0})
    assert scaled.smallest_effect(100, CLAIM, vary="effect").item() == pytest.approx(0.5 - 0.2 * 2.8016, abs=0.02)
    with pytest.raises(ValueError, match="vary="):
        scaled.smallest_effect(100, CLAIM)


def direct(effect, futility=0.2, count=400_000):
    n = np.array(LOOKS)
    z = np.random.default_rng(0).normal(effect * 40, 2 * 40**0.5, (count, 4)).cumsum(axis=1) / (2 * n**0.5)
    stops = (z > stats.norm.ppf(0.975)) | (z < stats.norm.ppf(futility)) | (n == n[-1])
    look = stops.argmax(axis=1)
    last = z[np.arange(count), look]
    return n[look], last > stats.norm.ppf(0.975), np.abs(last - effect * n[look] ** 0.5 / 2) < 1.96


def test_sequential_matches_direct_simulation(trial):
    result, (n, success, covered) = trial.sequential(CLAIM, LOOKS, futility=0.2), direct(0.5)
    assert abs(result.expected_n - n.mean()) < 3.5 * result.expected_n_se + 0.2
    assert result.stopping.sel(outcome="success").values == pytest.approx(
        [np.mean(success & (n == x)) for x in LOOKS], abs=0.02
    )
    assert result.stopping.sum().item() == pytest.approx(1)
    assert abs(result.type_one_error - direct(0)[1].mean()) < 3.5 * result.type_one_error_se
    assert result.characteristics["coverage"].item() == pytest.approx(covered.mean(), abs=0.012)
    assert result.fixed_n == pytest.approx(126, rel=0.05)
    assert result.saving == pytest.approx(1 - n.mean() / result.fixed_n, abs=0.02)
    assert "Type I" in str(result)


@pytest.mark.parametrize("family", ["tallied", pytest.param("thinned", marks=pytest.mark.slow)])
def test_looks_at_very_large_studies(family):
    with pm.Model() as model:
        effect = pm.Normal("effect")
        pm.Poisson("y", pm.math.exp(effect), observed=[1]) if family == "tallied" else pm.Logistic(
            "y", effect, 3**-0.5, observed=[0.0]
        )
    result = design(model, design_prior={"effect": 0.5 / 200}).sequential(
        CLAIM, np.multiply(LOOKS, 10**4), futility=0.2, datasets=512
    )
    assert abs(result.expected_n / 10**4 - direct(0.5)[0].mean()) < 3.5 * result.expected_n_se / 10**4
    assert abs(result.type_one_error - direct(0)[1].mean()) < 3.5 * result.type_one_error_se


@pytest.mark.parametrize("as_trials", [True, False])
def test_stopping_on_precision_matches_direct_simulation(as_trials):
    with pm.Model() as model:
        p = pm.Beta("effect", 2, 6)
        pm.Binomial("y", 1, p, observed=0) if as_trials else pm.Bernoulli("y", p, observed=[0])
    rng, n = np.random.default_rng(0), np.array([50, 100, 150, 200])
    s = rng.binomial(50, rng.beta(2, 6, (100_000, 1)), (100_000, 4)).cumsum(axis=1)
    stops = (stats.beta.std(2 + s, 6 + n - s) < 0.035) | (n == 200)
    for engine in ("exact", "importance"):
        result = design(model, engine=engine).sequential(pss.Precision(0.035), n)
        assert result.expected_n == pytest.approx(n[stops.argmax(axis=1)].mean(), rel=0.02)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"looks": [50, 20]}, "rising"),
        ({"looks": []}, "empty"),
        ({"looks": [9, 20], "futility": 0.99}, "below the threshold"),
    ],
)
def test_contradictory_rules(options, message):
    with pytest.raises(ValueError, match=message):
        pss.NormalDesign(sigma=1, prior_sd=1, design_prior=0.5).sequential(CLAIM, **options)
