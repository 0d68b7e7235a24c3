"""Every reference value of the KL regions, to nine figures."""

import json
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import pymc_samplesize as pss
from pymc_samplesize import kl
from pymc_samplesize.checking.compare import MeanSample, check_mean
from pymc_samplesize.kl.thresholds import tuning_ratio

CASES = json.loads((Path(__file__).parents[1] / "reference" / "kl.json").read_text())["cases"]
METHODS = {"peeling_general": "peeling", "peeling_quadratic": "peeling", "centred_mixture": "mixture"}


def cases(*kinds):
    # The log-concave threshold is not offered: no family here meets its condition.
    chosen = [x for x in CASES if x["kind"] in kinds and x["inputs"].get("method") != "peeling_log_concave"]
    return pytest.mark.parametrize(
        ("given", "expected"), [(x["inputs"], x["expected"]) for x in chosen], ids=[x["id"] for x in chosen]
    )


def same(found, expected):
    np.testing.assert_allclose(np.array(found, dtype=float), np.array(expected, dtype=float), rtol=1e-9)


def rows(given):
    """Observations with the stated number and total."""
    t, total = given["t"], given["total"]
    if given.get("family") in ("bernoulli", "poisson"):
        return total // t + (np.arange(t) < total % t)
    return np.full(t, total / t)


def last(sequence):
    return sequence.lower[-1], sequence.upper[-1]


def options(given):
    return {name: given[name] for name in ("sigma", "shape", "rho", "prior") if name in given}


@cases("threshold")
def test_threshold(given, expected):
    same(kl.threshold(given["method"], given["alpha"], given.get("horizon", given.get("t"))), expected["delta"])


@cases("tuning")
def test_tuning(given, expected):
    rule = kl.Rule("bernoulli", given["alpha"], "mixture", given["n_target"])
    same([tuning_ratio(given["alpha"]), rule.rho], [expected["c"], expected["rho"]])


@cases("interval", "centred_mixture", "prior_mixture")
def test_interval(given, expected):
    method = given.get("method", "mixture")
    if method == "fixed":
        found = kl.interval(rows(given), given["family"], **options(given))
    else:
        method = METHODS.get(method, method)
        found = last(kl.sequence(rows(given), given["family"], method=method, n=given.get("horizon"), **options(given)))
    same(found, expected["interval"])


@cases("bounded")
def test_bounded(given, expected):
    shared = {"family": "bounded", "n": given["horizon"], "bounds": (given["low"], given["high"])}
    same(last(kl.sequence(rows(given), method="peeling", **shared)), expected["interval"])
    lower, upper = last(kl.sequence(rows(given), method="hoeffding", threshold=given["method"], **shared))
    same((upper - lower) / 2, expected["hoeffding_half_width"])


@cases("t_mixture")
def test_unknown_variance(given, expected):
    data = given["mean"] + given["variance_mle"] ** 0.5 * np.resize([-1, 1], given["t"])
    same(last(kl.sequence(data, "normal", rho=given["rho"])), expected["interval"])


@cases("multinomial")
def test_multinomial(given, expected):
    method = {"dirichlet": "mixture", **METHODS}.get(given["method"], given["method"])
    region = kl.MultinomialRegion(given["counts"], given["alpha"], method, given.get("horizon"))
    same(region.delta, expected["delta"])
    same(np.transpose([region.lower, region.upper]), expected["projections"])
    np.testing.assert_allclose([region.bounds(axis) for axis in np.eye(3)], expected["projections"], atol=1e-9)


@cases("discounted")
def test_discounted(given, expected):
    for schedule, name in (("predictable", "half_width_predictable"), ("fixed", "half_width_fixed_schedule")):
        found = kl.discounted(given["values"], given["gamma"], schedule=schedule, skip_missing=True)
        same([found.mean, found.half_width], [expected["mean"], expected[name]])


@cases("check")
def test_endpoint_report(given, expected):
    start = pss.Check(targets=["mean"], credible=kl.Interval(*given["credible"]), prob=0.95, kind="eti")
    sample = MeanSample(given["family"], rows(given), np.ones(given["t"]))
    found = check_mean(start, sample, (0, 0), monitored=False, n=given["horizon"])
    assert found.verdict == expected["verdict"]
    for name in ("distances", "signed_roots", "approximate_error"):
        same(getattr(found, name), expected[name])
    same([found.levels["fixed"], found.levels["peeling"]], [expected["level_fixed"], expected["level_peeling"]])
    rule = kl.Rule(given["family"], method="mixture", rho=given["rho"])
    with np.errstate(divide="ignore"):
        against = rule.evidence_against(given["t"], given["total"], np.array(given["credible"])).min()
    inside = min(found.signed_roots) > 0
    same(min(np.exp(-against), 1) if inside else 1, expected["level_mixture"])


@cases("coverage_estimate")
def test_coverage_bars(given, expected):
    size, count = given["grid_size"], given["replicates"]
    found = pss.Coverage("p", 10, range(size), [given["hits"] / count] * size, count, given["target"], 1)
    same([found.lower[0], found.upper[0]], expected["interval"])
    assert found.verdict == expected["verdict"]


@cases("exact_coverage")
def test_exact_coverage(given, expected):
    found = pss.BernoulliDesign(*given["prior"]).coverage(given["t"], truth={"p": given["theta"]})
    same(found.coverage[-1], expected["coverage"])


@cases("sample_size")
def test_sample_size(given, expected):
    # The reference's epsilon is the half-width itself, and ours the posterior SD that gives that half-width.
    eps = given["epsilon"] / stats.norm.ppf(0.975)
    method = METHODS.get(given["method"], given["method"])
    assert kl.sample_size(eps, given["family"], method=method, mean=given["mean"]) == expected["n"]
