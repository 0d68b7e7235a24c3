"""Measures what the shortcuts cost, by routes that do not take them.

Some of the very same data sets are refitted by a stronger engine. At some of the same true values, the user's functions
are called at n and every row is simulated. Pairing makes a few dozen studies sensitive to a percent or two.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtri, stdtrit

from pymc_samplesize import tuning
from pymc_samplesize.criteria import Criterion
from pymc_samplesize.engines.base import Engine
from pymc_samplesize.engines.ladder import rung
from pymc_samplesize.laws.simulated import SimulatedLaw, point_law
from pymc_samplesize.simulation.datasets.compression import MOST_ROWS, PLAIN, values_per_dataset
from pymc_samplesize.simulation.datasets.draw import Compression
from pymc_samplesize.simulation.execution.block import BLOCK, Block
from pymc_samplesize.simulation.execution.scheduler import Work
from pymc_samplesize.simulation.execution.workers import on_all_cores
from pymc_samplesize.simulation.fitted import FittedSample
from pymc_samplesize.simulation.streams import Stream

_ROUND = 16
# The values that may be simulated row by row: where the short form only stands for them, and where it is exact.
_PLAIN_VALUES, _PLAIN_VALUES_IF_EXACT = 2**24, 2**21


@dataclass(frozen=True)
class Bias:
    """How much larger the log of the shortfall is by the stronger route, measured on ``studies``."""

    shift: float = 0
    error: float = 0
    studies: int = 0

    def exceeds(self, tolerance: float) -> bool:
        return self.studies > 1 and abs(self.shift) > max(
            tolerance, stdtrit(self.studies - 1, tuning.WITNESS_LEVEL) * self.error
        )

    def credited(self) -> "Bias":
        """A noisy measurement says little beside the bias that shortcuts usually have, and a clear one says it all."""
        prior = max(tuning.USUAL_BIAS**2, self.shift**2 - 6 * self.error**2)
        trust = prior / (prior + self.error**2)
        return Bias(trust * self.shift, math.sqrt(trust) * self.error, self.studies)


def refitted(work: Work, positions: np.ndarray, methods: Sequence[str], salt: int) -> list[FittedSample]:
    """The studies at these rising positions, by each method."""
    model, setup = work.setup.growth.at(work.n), work.setup

    def fit(some: np.ndarray) -> list[FittedSample]:
        block = Block(setup, model, work.truths, int(some[0] // BLOCK), wanted=work.wanted)
        known = {"labels": setup.labels, "truth": block.truth[some % BLOCK], "weights": block.weights[some % BLOCK]}
        return [
            FittedSample(**known, fits=fits, expectations=work.wanted.expectations)
            for fits in block.refit(some % BLOCK, methods, salt)
        ]

    pieces = np.split(positions, np.flatnonzero(np.diff(positions // BLOCK)) + 1)
    pieces = pieces if len(pieces) > 1 else list(filter(len, np.array_split(positions, 2)))
    return [FittedSample.join(list(each)) for each in zip(*on_all_cores(fit, pieces), strict=True)]


def _influence(criterion: Criterion, values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Each study's part in a relative change of the criterion's reduction.

    Where a share counts, those near the bound.
    """
    weights = np.where(np.isfinite(values) & (values > 0), weights, 0)
    values = np.where(weights > 0, values, 1)
    if criterion.share:
        distance = np.where(weights > 0, np.abs(np.log(values / criterion.bound)), np.inf)
        reach = np.sort(distance)[min(len(distance), max(4 * _ROUND, len(distance) // 8)) - 1]
        return weights * (distance <= (min(reach, 1.5) if criterion.located else reach))
    offsets = values - np.average(values, weights=weights + 1e-300)
    spread = np.sqrt(np.average(offsets**2, weights=weights + 1e-300))
    return weights * values * (1 + criterion.margin * offsets / max(spread, 0.02 * values.mean()))


def _elasticity(criterion: Criterion) -> float:
    """Of the shortfall in the statistic, at the bound."""
    low, high = (criterion.shortfall(point_law(criterion.bound * factor))[0] for factor in (0.99, 1.01))
    return math.log(high / low) / math.log(1.01 / 0.99)


def engine_bias(work: Work, sample: FittedSample, criterion: Criterion, wanted_error: float) -> Bias:
    """The studies that matter most are fitted again by both engines, so that their selection plays no part."""
    engine, law = rung(work.method), sample.law(criterion)
    element = int(criterion.shortfall(law).argmax())
    first = law.values[:, element]
    influence = _influence(criterion, first, sample.weights)
    auditor = engine.auditor_for(criterion.is_joint)
    if auditor is None or not influence.sum() > 0:
        return Bias()
    if not criterion.is_joint:
        work = replace(work, wanted=work.wanted._replace(depth=reach_for([criterion]), focus=(element,)))
    methods, cumulative = [auditor, *[work.method] * engine.audit_repeats], np.cumsum(np.abs(influence))
    scale, gaps = _elasticity(criterion) * cumulative[-1] / influence.sum(), np.zeros(0)
    while len(gaps) < engine.budget.audited:
        count, offset = max(_ROUND, len(gaps)), work.setup.rng(Stream.WITNESS, len(gaps)).random()
        picks = np.searchsorted(cumulative, (np.arange(count) + offset) / count * cumulative[-1])
        positions, back = np.unique(picks, return_inverse=True)
        strong, *fast = (
            x.law(criterion).values[back, element] for x in refitted(work, positions, methods, 1 + len(gaps))
        )
        # Far from the first fit, a ratio to it would be ruled by a few studies.
        gap = (strong - np.mean(fast, axis=0)) / np.maximum(first[picks], np.minimum(strong, np.mean(fast, axis=0)) / 2)
        gaps = np.r_[gaps, scale * np.sign(influence[picks]) * np.nan_to_num(gap, posinf=1, neginf=-1)]
        bias = Bias(float(gaps.mean()), float(gaps.std(ddof=1) / np.sqrt(len(gaps))), len(gaps))
        if bias.error <= wanted_error or bias.exceeds(2 * tuning.MOST_CORRECTED):
            break
    return bias


def data_bias(work: Work, sample: FittedSample, criterion: Criterion) -> tuple[Bias, bool]:
    """Of the posterior variance, in its mean and its spread. Also gives whether the short form is exact in theory."""
    setup, n = work.setup, work.n
    model = setup.growth.at(n)
    element, is_literal = int(criterion.shortfall(sample.law(criterion)).argmax()), setup.growth.is_literal(n)
    if is_literal and not sample.fits.is_compressed.any():
        return Bias(), True
    is_exact, values = is_literal and not sample.fits.is_approximate.any(), values_per_dataset(model, Compression())
    cost = values * (1 + model.functions.parameters.size // 8)
    affordable = (_PLAIN_VALUES_IF_EXACT if is_exact else _PLAIN_VALUES) // cost
    fidelity = PLAIN
    if affordable < 8 and is_exact:
        # A smaller study may have no event, and then under a flat prior no posterior.
        if model.functions.parameters.improper:
            return Bias(), True
        # A tally is made in the same way at every size.
        n = max(1, n * _PLAIN_VALUES_IF_EXACT // (8 * cost))
    elif affordable < 8:
        fidelity = setup.fidelity + 1
        if fidelity == PLAIN and values > MOST_ROWS:
            return Bias(0, tuning.USUAL_BIAS), False
    positions = np.linspace(0, 31, int(np.clip(affordable, 8, 32))).round().astype(int)
    pairs = [
        refitted(replace(work, setup=each, n=n), positions, [work.method], 0)[0].fits
        for each in (setup, setup.varied(fidelity=fidelity))
    ]
    variances, noises = (
        np.array([getattr(fits, name)[:, element] for fits in pairs]) for name in ("variance", "noise")
    )
    usable = (np.isfinite(variances) & (variances > 0)).all(axis=0)
    logs, noises = np.log(variances[:, usable]), (noises / variances**2)[:, usable]
    if (count := int(usable.sum())) < 4:
        return Bias(), is_exact
    margin = 0 if criterion.located else float(ndtri(criterion.share)) if criterion.share else criterion.margin

    def gap(kept: np.ndarray) -> float:
        spread = np.sqrt((logs[:, kept].var(axis=1, ddof=1) - noises[:, kept].mean(axis=1)).clip(0))
        return float(np.diff(logs[:, kept].mean(axis=1) + np.log1p(max(margin, 0) * spread))[0])

    left_out = [gap(np.arange(count) != i) for i in range(count)]
    return Bias(gap(np.ones(count, bool)), float(np.std(left_out) * np.sqrt(count - 1)), count), is_exact


def unmeasured(engine: type[Engine], sample: FittedSample, criterion: Criterion) -> float:
    """The doubt about what no refit shows: a fit's estimate of its own noise, and quantiles taken from chains."""
    law = sample.law(criterion)
    noisier = SimulatedLaw(law.values, law.noise * (1 + tuning.NOISE_MISSED), law.weights)
    with_less, as_is = (criterion.shortfall(each).max() for each in (noisier, law))
    of_noise = float(np.nan_to_num(np.log(as_is / with_less), posinf=0, neginf=0))
    has_coarse_tails = criterion.depth and not rung(engine.auditor or engine.method).reaches_tails
    return math.hypot(of_noise, tuning.USUAL_BIAS if has_coarse_tails else 0)


def reach_for(criteria: Sequence[Criterion]) -> float:
    """The tail probability that an engine must reach.

    Ordinary goals get the same, so that they can share their fits.
    """
    depths = [each.depth or (1e-4 if each.is_variance else 1e-8) for each in criteria]
    return min(1e-4, 10.0 ** math.floor(math.log10(min(depths, default=1)) + 1e-9))
