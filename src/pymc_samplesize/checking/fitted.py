"""``pss.check``: a fitted model's credible interval beside a frequentist region."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr
from arviz_stats.base import array_stats
from scipy import stats
from scipy.special import logsumexp

from pymc_samplesize import arguments
from pymc_samplesize.checking import compare, families
from pymc_samplesize.checking.integrated import IntegratedLikelihood
from pymc_samplesize.checking.profile import JointRegion, NoPeak, Profile
from pymc_samplesize.engines.contained import contained
from pymc_samplesize.engines.density import NotDifferentiable
from pymc_samplesize.errors import ModelError
from pymc_samplesize.kl import Interval, MultinomialRegion, thresholds
from pymc_samplesize.model.read.bambi_copy import is_bambi
from pymc_samplesize.model.read.from_bambi import BambiModel
from pymc_samplesize.model.read.frozen import FrozenModel
from pymc_samplesize.model.read.likelihood import Likelihood, Outcome, outcome_of
from pymc_samplesize.model.read.observed import refuse_other_data
from pymc_samplesize.model.read.targets import TargetSpec
from pymc_samplesize.results.check import Check
from pymc_samplesize.wording import listed

_MOST_PARAMETERS = 100
_MOST_JOINT = 10
_EVIDENCE_DRAWS = 4000


@contained()
def check(
    model: Any,
    idata: xr.DataTree,
    target: TargetSpec,
    *,
    prob: float = 0.95,
    monitored: bool = False,
    n: int | None = None,
    kind: str = "eti",
    coords: Mapping[str, Any] | None = None,
) -> Check:
    """Would a frequentist accept this credible interval?

    Where the target determines the mean of an exponential family, the region is an exact KL region. Otherwise it is a
    profile likelihood region, which is approximate. A mixed model's effects are integrated out of it.

    Parameters
    ----------
    model : pymc.Model or bambi.Model
        With the data that were fitted.
    idata : xarray.DataTree
        Its posterior.
    target : str, list of str or callable
        As for ``Design``. Several elements give a joint region.
    prob : float
        The credible interval's probability. The region has error 1 - prob.
    monitored : bool
        Whether the data were watched, and could have decided when to stop. The region then holds at all times.
    n : int, optional
        The size that the study was planned for, at which a monitored exact region is narrowest. By default 1,000.
    kind : {"eti", "hdi"}
        An equal-tailed or a highest-density interval.
    coords : dict, optional
        Selects elements of the target.
    """
    prob, n = arguments.share("prob", prob), None if n is None else arguments.count("n", n)
    if kind not in ("eti", "hdi"):
        raise ValueError(f'kind must be "eti" or "hdi", not {kind!r}.')
    if "posterior" not in getattr(idata, "children", ()):
        raise TypeError("idata must be the DataTree that pm.sample or Bambi's fit returned, with its posterior.")
    posterior = idata["posterior"].to_dataset()
    if is_bambi(model):
        bambi = BambiModel(model, with_covariates=False)
        model, posterior = bambi.model, bambi.design_prior(idata)
    if not isinstance(model, pm.Model) or not model.observed_RVs:
        raise ModelError("model must be a pm.Model or a bambi.Model with an observed variable, to have data to check.")
    with np.errstate(all="ignore"):
        likelihood = Likelihood(model, target, coords)
        z, draws = _draws(likelihood, posterior)
        _refuse_other_data(model, idata, likelihood, z)
        credible, errors = _credible(draws, prob, kind)
        result = Check(targets=likelihood.target.labels, credible=credible, prob=prob, kind=kind)
        return _against_a_region(result, likelihood, z, errors, monitored, n)


def _draws(likelihood: Likelihood, posterior: xr.Dataset) -> tuple[np.ndarray, np.ndarray]:
    """Draws of z, and of the target as (elements, chains, draws)."""
    parameters, theta = likelihood.parameters, {}
    for name, shape in parameters.shapes.items():
        if name not in posterior:
            raise ModelError(f"The posterior lacks the free variable '{name}'. Store every one when sampling.")
        values = posterior[name].transpose(
            "chain", "draw", *(dim for dim in parameters.dims.get(name, ()) if dim in posterior[name].dims), ...
        )
        if values.shape[2:] != shape or values.isnull().any():
            raise ModelError(f"The posterior of '{name}' has missing values, or not the model's shape {shape}.")
        theta[name] = values.values.reshape(-1, *shape)
    z, size = parameters.to_z(theta), len(likelihood.target.labels)
    return z, likelihood.target(z)[:, :size].T.reshape(size, posterior.sizes["chain"], -1)


def _refuse_other_data(model: pm.Model, idata: xr.DataTree, likelihood: Likelihood, z: np.ndarray) -> None:
    refuse_other_data(FrozenModel(model), idata)
    if not np.isfinite(likelihood(z[:: max(1, len(z) // 8)])).any():
        names = listed([rv.name for rv in model.observed_RVs])
        raise ModelError(f"Some values of {names} lie outside the support of the likelihood.")


def _credible(draws: np.ndarray, prob: float, kind: str) -> tuple[Interval, np.ndarray]:
    ends = np.array([getattr(array_stats, kind)(each.ravel(), prob) for each in draws])
    errors = [
        [
            array_stats.mcse(each, method="quantile", prob=float(np.clip((each < end).mean(), 0.005, 0.995)))
            for end in pair
        ]
        for each, pair in zip(draws, ends, strict=True)
    ]
    return Interval(*_plain(ends.T)), np.array(_plain(np.nan_to_num(np.array(errors, dtype=float)).T))


def _plain(pair: Any) -> list:
    """Numbers for a target with one element, and otherwise arrays."""
    return [x.item() if len(x) == 1 else x for x in pair]


def _not_applicable(result: Check, reason: str) -> Check:
    return dataclasses.replace(result, explanation=f"{reason}. {compare.COVERAGE_INSTEAD}")


def _against_a_region(
    result: Check, likelihood: Likelihood, z: np.ndarray, errors: np.ndarray, monitored: bool, n: int | None
) -> Check:
    functions, parameters = likelihood.functions, likelihood.parameters
    if parameters.in_potentials:
        return _not_applicable(result, f"{listed(list(parameters.in_potentials))} could be prior or likelihood")
    outcome = outcome_of(functions)
    if sample := families.mean_sample(functions, outcome):
        return compare.check_mean(result, sample, errors, monitored, n)
    when = "valid under monitoring" if monitored else "for a fixed sample size"
    if (counts := families.category_counts(functions, outcome)) is not None:
        region = MultinomialRegion(counts, 1 - result.prob, "mixture" if monitored else "fixed")
        kl = Interval(region.lower, region.upper)
        verdict, method = compare.verdict_of(result.credible, kl, errors), f"multinomial KL region, {when}"
        return dataclasses.replace(result, kl=kl, region=region, verdict=verdict, guarantee="exact", method=method)
    profiled: Likelihood | IntegratedLikelihood = likelihood
    method = f"profile likelihood, {when}"
    if effects := functions.latent.names:
        if own := [name for name in effects if name in likelihood.target.depends_on]:
            return _not_applicable(
                result, f"the target rests on the latent {listed(own)}, which a likelihood integrates out"
            )
        try:
            profiled = IntegratedLikelihood(likelihood, np.median(z, axis=0))
        except NotDifferentiable as error:
            return _not_applicable(result, f"the latent {listed(effects)} cannot be integrated out, as {error}")
        z, outcome, method = (
            z[:, profiled.at],
            None,
            f"profile likelihood with {listed(effects)} integrated out, {when}",
        )
    if z.shape[1] > _MOST_PARAMETERS or len(result.targets) > _MOST_JOINT:
        return _not_applicable(
            result, f"there are over {_MOST_PARAMETERS} parameters or {_MOST_JOINT} targets to profile"
        )
    if monitored and parameters.improper:
        return _not_applicable(result, f"the flat prior of {listed(parameters.improper)} has no marginal likelihood")
    try:
        return _against_the_profile(dataclasses.replace(result, method=method), profiled, outcome, z, errors, monitored)
    except NoPeak:
        return _not_applicable(result, "the likelihood has no regular maximum to measure from")


def _against_the_profile(
    result: Check,
    likelihood: Likelihood | IntegratedLikelihood,
    outcome: Outcome | None,
    z: np.ndarray,
    errors: np.ndarray,
    monitored: bool,
) -> Check:
    size, alpha = len(result.targets), 1 - result.prob
    covariance = np.atleast_2d(np.cov(z.T))
    covariance += np.diag(1e-9 * np.diag(covariance) + 1e-200)
    some = z[:: max(1, len(z) // 200)]
    best = some[np.argmax(np.nan_to_num(likelihood(some), nan=-np.inf))]
    profile = Profile(likelihood, lambda x: likelihood.target(x)[:, :size], best, np.linalg.cholesky(covariance))
    if monitored:
        delta = profile.height - _log_evidence(likelihood, z.mean(axis=0), covariance) - math.log(alpha)
    else:
        delta = thresholds.threshold("fixed", alpha) if size == 1 else thresholds.joint_fixed(alpha, size)
    kl = Interval(*_plain(profile.interval(delta)))
    result = dataclasses.replace(
        result,
        kl=kl,
        verdict=compare.verdict_of(result.credible, kl, errors),
        guarantee="approximate",
        region=JointRegion(profile, delta) if size > 1 else None,
    )
    ends = np.reshape(result.credible, (2, size))
    distances = np.array([[profile.distance(end[[i]], [i]) for i in range(size)] for end in ends])
    result = compare.with_endpoints(result, _plain([profile.estimate])[0], np.array(_plain(distances)))
    if outcome and outcome.kind in ("poisson", "binomial") and (rows := families.rows_at(outcome, profile.peak[None])):
        family, means, sizes, _ = rows
        if ratio := compare.overdispersion(family, outcome.values.ravel(), means[0], sizes[0], {}, z.shape[1]):
            return compare.voided(result, family, ratio)
    return result


def _log_evidence(likelihood: Likelihood | IntegratedLikelihood, centre: np.ndarray, covariance: np.ndarray) -> float:
    """By importance sampling, less three standard errors: to understate it only widens the region."""
    scale = np.sqrt(np.diag(covariance))
    proposal = stats.multivariate_t(shape=covariance / np.outer(scale, scale), df=5 + len(centre), seed=0)
    offsets = proposal.rvs(_EVIDENCE_DRAWS).reshape(_EVIDENCE_DRAWS, -1)
    z = centre + offsets * scale
    log_weights = likelihood(z) + likelihood.log_prior(z) - proposal.logpdf(offsets) + np.log(scale).sum()
    log_weights = np.nan_to_num(log_weights, nan=-np.inf, neginf=-np.inf)
    total = logsumexp(log_weights)
    return float(total - math.log(_EVIDENCE_DRAWS) - 3 * np.exp(log_weights - total).std() * math.sqrt(_EVIDENCE_DRAWS))
