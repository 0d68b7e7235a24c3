"""Chooses the engine for a model at one size, by trying engines on some of its data sets."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from pymc_samplesize.engines.fits import Fits
from pymc_samplesize.engines.importance import MANY
from pymc_samplesize.engines.toolbox import Rung
from pymc_samplesize.errors import ModelError
from pymc_samplesize.model.density import NotDifferentiable
from pymc_samplesize.simulation.block import Block, Simulated

# Below this typical roughness, one round of 32 points was unbiased to about 0.3% on the benchmark models.
_QUICK_ROUGHNESS = 0.36
_MANY_ROUGHNESS = 0.9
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


def fit_on(block: Block, rung: Rung, sample: Simulated, tick: Callable[[], None]) -> Fits:
    return block.toolbox[rung].fit(sample.data, sample.start, sample.keys, tick)


def unreliable(n: int, fits: Fits, target: str) -> ModelError:
    return ModelError(
        f"At n = {n:,}, {(~fits.ok).sum()} of {len(fits)} simulated studies could not be fitted reliably by "
        f"any engine (poor R-hat or divergences for {target}). The real analysis would meet the same trouble: "
        "identify or reparametrise the model, tighten vague priors, or give a design_prior."
    )


def choose(block: Block, asked: str, least: Choice | None, tick: Callable[[], None]) -> Choice:
    """The fastest rung that passes, from ``least`` on, which is what failed checks have called for."""
    if asked == "pymc":
        return Choice(Rung.PYMC, "it was asked for")
    choice = least or Choice(Rung.SHORT_CHAINS if asked == "hmc" else Rung.QUICK, "it was asked for")
    try:
        if choice.rung < Rung.SEVERAL_MODES:
            tried = _try_importance(block, tick)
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
        raise unreliable(block.layout.n, fits, block.layout.reading.target.name)
    return choice


def _try_importance(block: Block, tick: Callable[[], None]) -> Choice:
    many = block.z.shape[1] > MANY
    for count in (6, 48) if many else (48,):
        fits = fit_on(block, Rung.QUICK, sample := block.sample(count), tick)
        if fits.ok.mean() < _LEAST_PASSING or (many and np.median(fits.roughness) > 1):
            return Choice(Rung.SHORT_CHAINS, "the posteriors are too far from Gaussian for importance sampling")
    weights = np.resize(block.weights[sample.positions], len(fits)) * np.where(fits.ok, fits.variance[:, 0], 0)
    if weights @ fits.roughness.clip(max=1.5) ** 2 <= weights.sum() * _QUICK_ROUGHNESS**2:
        return Choice(Rung.QUICK, "the posteriors are close to Gaussian")
    is_mild = np.median(fits.roughness) < (
        _MANY_ROUGHNESS if block.toolbox.has_many_plain_parameters else _QUICK_ROUGHNESS
    )
    rung = Rung.CAREFUL if is_mild else Rung.THOROUGH
    return Choice(rung, "the posteriors are skewed, but importance sampling with more points fits them")


def _chains_mix(block: Block, rung: Rung, tick: Callable[[], None]) -> bool:
    fits = fit_on(block, rung, block.sample(16), tick)
    return (
        fits.ok.mean() >= _LEAST_PASSING and np.median(fits.mixing) < _MOST_MIXING and np.median(fits.ess) > _LEAST_ESS
    )
