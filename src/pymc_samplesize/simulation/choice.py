"""Chooses the engine for a model at one size, by trying engines on some of its data sets."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from pymc_samplesize.engines.density import MANY, NotDifferentiable
from pymc_samplesize.engines.fits import Fits
from pymc_samplesize.engines.ladder import Rung
from pymc_samplesize.errors import ModelError
from pymc_samplesize.simulation.execution.block import Block, Simulated

# Below these typical roughnesses, one round of 16 or 32 points was unbiased to about 0.3% on the benchmark models.
_LEAN_ROUGHNESS = 0.2
_QUICK_ROUGHNESS = 0.36
_MANY_ROUGHNESS = 0.9
_MOST_LEAN = 6
# 128 points miss enough of a scale's tails to be 3% low where it is the target, or where there are fewer groups.
_ENOUGH_GROUPS = 32
_LEAST_PASSING = 0.75
_MOST_MIXING = 0.2
_LEAST_ESS = 30


@dataclass(frozen=True)
class Choice:
    rung: Rung
    reason: str

    @property
    def rungs(self) -> list[Rung]:
        """The chosen rung, then those for the single data sets that fail it."""
        return [self.rung, *(rung for rung in Rung if rung > max(self.rung, Rung.SHORT_CHAINS))]


_CHAINS = Choice(Rung.SHORT_CHAINS, "the posteriors are too far from Gaussian for importance sampling")


def fit_on(block: Block, rung: Rung, sample: Simulated, tick: Callable[[], None]) -> Fits:
    return block.ladder[rung].fit(sample.data, sample.start, sample.keys, tick)


def unreliable(n: int, fits: Fits, target: str) -> ModelError:
    return ModelError(
        f"At n = {n:,}, {(~fits.ok).sum()} of {len(fits)} simulated studies could not be fitted reliably by "
        f"any engine (poor R-hat or divergences for {target}). The real analysis would meet the same trouble: "
        "identify or reparametrise the model, tighten vague priors, or give a design_prior."
    )


def choose(block: Block, asked: str, least: Choice | None, groups_grow: bool, tick: Callable[[], None]) -> Choice:
    """The fastest rung that passes, from ``least`` on, which is what failed checks have called for."""
    if asked == "pymc":
        return Choice(Rung.PYMC, "it was asked for")
    choice = least or Choice(Rung.SHORT_CHAINS if asked == "hmc" else Rung.LEAN, "it was asked for")
    try:
        if choice.rung < Rung.SEVERAL_MODES:
            # The whole posterior compiles once for all sizes, unless each size has its own parameters.
            first, second = (_try_nested, _try_whole) if groups_grow else (_try_whole, _try_nested)
            tried = first(block, tick) or second(block, tick) or _CHAINS
            choice = tried if not least or tried.rung > least.rung else least
            if asked == "importance" and choice.rung >= Rung.SHORT_CHAINS:
                choice = Choice(Rung.THOROUGH, "it was asked for, though most fits went on to hmc")
        while Rung.SHORT_CHAINS <= choice.rung < Rung.PYMC and not _chains_mix(block, choice.rung, tick):
            last = choice.rung == Rung.LONG_CHAINS
            choice = Choice(Rung(choice.rung + 1), "even long batched chains mixed poorly" if last else choice.reason)
    except NotDifferentiable as error:
        if asked != "auto":
            raise ModelError(
                f'The {asked} engine needs JAX, which cannot fit this model: {error}. Use engine="auto".'
            ) from error
        return Choice(Rung.PYMC, f"JAX cannot fit this model: {error}")
    # Where NUTS fails too, stop now, and not after hundreds of its slowest runs.
    if choice.rung == Rung.PYMC and (fits := fit_on(block, Rung.PYMC, block.sample(4), tick)).ok.sum() < 2:
        raise unreliable(block.model.n, fits, block.model.functions.target.name)
    return choice


def _typical_roughness(block: Block, sample: Simulated, fits: Fits) -> float:
    """The root mean square, in which each study counts as much as it adds to the mean variance."""
    weights = np.resize(block.weights[sample.positions], len(fits)) * np.where(fits.ok, fits.variance[:, 0], 0)
    return float(np.sqrt(weights @ fits.roughness.clip(max=1.5) ** 2 / (weights.sum() or 1)))


def _try_nested(block: Block, tick: Callable[[], None]) -> Choice | None:
    try:
        fits = fit_on(block, Rung.NESTED_QUICK, sample := block.sample(48), tick)
    except NotDifferentiable:
        return None
    # Each study that fails goes on to long chains, so more than a few would undo the gain.
    if fits.ok.mean() < 0.93 or (middle := np.median(fits.roughness)) > 1:
        return None
    functions = block.model.functions
    theta = functions.parameters.to_theta(np.full((1, functions.parameters.size), -3.0))
    may_be_scale = any((theta[name] > 0).all() for name in functions.target.depends_on)
    groups = max(at.stop - at.start for at in functions.parameters.slices.values())
    if _typical_roughness(block, sample, fits) <= (_LEAN_ROUGHNESS if may_be_scale else 0.3):
        rung = Rung.NESTED_QUICK
    else:
        is_mild = middle <= 0.65 and groups >= _ENOUGH_GROUPS and not may_be_scale
        rung = Rung.NESTED if is_mild else Rung.NESTED_THOROUGH
    return Choice(rung, "the group effects can be integrated out by quadrature, which leaves few parameters")


def _try_whole(block: Block, tick: Callable[[], None]) -> Choice | None:
    many = block.z.shape[1] > MANY
    for count in (6, 48) if many else (48,):
        fits = fit_on(block, Rung.QUICK, sample := block.sample(count), tick)
        if fits.ok.mean() < _LEAST_PASSING or (many and np.median(fits.roughness) > 1):
            return None
    if (roughness := _typical_roughness(block, sample, fits)) <= _QUICK_ROUGHNESS:
        # So few points know their own noise poorly, so it must be slight beside the spread between studies.
        is_quiet = (fits.noise[fits.ok].mean(axis=0) <= 0.04 * fits.variance[fits.ok].var(axis=0)).all()
        is_lean = is_quiet and roughness <= _LEAN_ROUGHNESS and block.z.shape[1] <= _MOST_LEAN
        return Choice(Rung.LEAN if is_lean else Rung.QUICK, "the posteriors are close to Gaussian")
    is_mild = np.median(fits.roughness) < (
        _MANY_ROUGHNESS if block.ladder.has_many_plain_parameters else _QUICK_ROUGHNESS
    )
    rung = Rung.CAREFUL if is_mild else Rung.THOROUGH
    return Choice(rung, "the posteriors are skewed, but importance sampling with more points fits them")


def _chains_mix(block: Block, rung: Rung, tick: Callable[[], None]) -> bool:
    fits = fit_on(block, rung, block.sample(16), tick)
    return (
        fits.ok.mean() >= _LEAST_PASSING and np.median(fits.mixing) < _MOST_MIXING and np.median(fits.ess) > _LEAST_ESS
    )
