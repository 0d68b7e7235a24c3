"""The simulated route against exact values and the benchmark models' answers."""

import json
from pathlib import Path

import numpy as np
import pytest

import pymc_samplesize as pss
import reference_models
from small_models import conjugate, design

CASES = json.loads((Path(__file__).parents[1] / "reference" / "closed_forms.json").read_text())["cases"]
REGULAR = [answer for answer in reference_models.ANSWERS if answer[0] != "cluster"]


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case['family']}-{case['n_vpvc_k2']}")
def test_conjugate_models_are_exact_and_importance_agrees(case):
    model, stated = conjugate(case["family"], case["prior"])
    exact = design(model, design_prior=stated).sample_size(pss.VPVC(case["eps"]))
    assert (exact.engine, exact.n, exact.n_apvc) == ("exact", case["n_vpvc_k2"], case["n_apvc"])
    plan = design(model, design_prior=stated, engine="importance").sample_size(pss.VPVC(case["eps"]))
    assert plan.engine == "importance"
    assert plan.n == pytest.approx(exact.n, rel=0.03, abs=1)
    assert plan.n_apvc == pytest.approx(exact.n_apvc, rel=0.03, abs=1)
    assert plan.success_probability == pytest.approx(exact.success_probability, abs=0.02)


@pytest.mark.parametrize("criterion", [pss.Precision(0.1, 0.8), pss.VPVC(0.03, k=1, relative=True)], ids=str)
def test_other_criteria_agree_with_the_closed_form(criterion):
    model, _ = conjugate("poisson", {"a": 6.25, "b": 2.5})
    plan = design(model, engine="importance").sample_size(criterion)
    assert plan.n == pytest.approx(pss.PoissonDesign(6.25, 2.5).sample_size(criterion).n, rel=0.03)


@pytest.mark.parametrize(
    ("family", "prior", "eps"),
    [
        ("bernoulli", {"a": 3, "b": 30_000}, 5e-6),
        ("poisson", {"a": 3, "b": 30_000}, 5e-6),
        ("exponential", {"a": 5, "b": 10}, 3e-4),
    ],
)
def test_sizes_in_the_millions(family, prior, eps):
    model, _ = conjugate(family, prior)
    exact = design(model).sample_size(pss.VPVC(eps)).n
    assert exact > 10**6
    assert design(model, engine="importance").sample_size(pss.VPVC(eps)).n == pytest.approx(exact, rel=0.03)


def test_thinning_adds_no_spread():
    model, _ = conjugate("exponential", {"a": 5, "b": 10})
    found = design(model, engine="importance", design_prior={"effect": 0.5}).sample_size(pss.VPVC(5e-4))
    assert found.diagnostics["thinned"]
    exact = pss.ExponentialDesign(5, 10, design_prior=0.5).sample_size(pss.VPVC(5e-4))
    assert found.n == pytest.approx(exact.n, rel=0.03)


@pytest.mark.parametrize(("name", "n", "mean", "sd", "eps"), REGULAR)
def test_regular_benchmark_models(name, n, mean, sd, eps):
    planned = design(getattr(reference_models, name))
    found = planned.precision(n)
    assert found["u2_mean"].item() == pytest.approx(mean, rel=0.015)
    assert found["u2_sd"].item() == pytest.approx(sd, rel=0.04)
    assert planned.sample_size(pss.VPVC(eps)).n == pytest.approx(n, rel=0.03, abs=4)


@pytest.mark.slow
def test_cluster_benchmark_model():
    _, n, mean, sd, _ = reference_models.ANSWERS[-1]
    found = design(reference_models.cluster).precision(n, datasets=4096)
    assert found["u2_mean"].item() == pytest.approx(mean, rel=0.02)
    assert found["u2_sd"].item() == pytest.approx(sd, rel=0.06)


@pytest.mark.slow
@pytest.mark.parametrize("criterion", [pss.VPVC(0.03), pss.Precision(0.03)], ids=str)
def test_interval_covers_the_exact_size(criterion):
    model, _ = conjugate("exponential", {"a": 5, "b": 10})
    exact = pss.ExponentialDesign(5, 10).sample_size(criterion).n
    intervals = np.array(
        [design(model, engine="importance", random_seed=seed).sample_size(criterion).n_interval for seed in range(40)]
    )
    covered = ((intervals[:, 0] <= exact) & (exact <= intervals[:, 1])).sum()
    print(covered, "of 40 intervals cover; mean centre", intervals.mean() / exact)
    # A true 95% gives fewer than 35 of 40 about one time in 70.
    assert covered >= 35
    assert np.ptp(intervals, axis=1).mean() < 0.045 * exact


@pytest.mark.parametrize("engine", ["hmc", pytest.param("pymc", marks=pytest.mark.slow)])
def test_noisy_engines_do_not_inflate_the_spread(engine):
    """Here u² is the same in every study, so all of its apparent spread is noise."""
    model, _ = conjugate("normal_known", {"tau": 2, "sigma": 15})
    planned = design(model, engine=engine)
    variances = planned.simulate(400, datasets=256)["posterior_summary"]["variance"]
    found = planned.precision(400, datasets=256 if engine == "pymc" else 4096)
    assert found["u2_mean"].item() == pytest.approx(1 / (1 / 4 + 400 / 225), rel=0.015)
    assert found["u2_sd"].item() < 0.5 * variances.std().item()
