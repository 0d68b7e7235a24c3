"""Makes a weighted sample of rows behave like the whole study.

A sample of m rows, weighted up to n, has the right information but the luck of only m rows. So its weights are
adjusted, as a survey's are to known totals, until its score at the true values is one that n rows could have given.
The posterior then lies where a real study's would, in every direction. Two halves of the sample are adjusted to the
same score, and what they still disagree about is noise. Rows with a weight of 1 are real, and are left as they are.
"""

from contextlib import suppress

import numpy as np

from pymc_samplesize import tuning
from pymc_samplesize.data.batch import Batch, Tiles, tiled
from pymc_samplesize.engines.compiled import CompiledModel
from pymc_samplesize.engines.density import NotDifferentiable
from pymc_samplesize.model.grow.sized import SizedModel
from pymc_samplesize.model.read.targets import target_gradient
from pymc_samplesize.simulation.datasets.draw import Compression


def calibrated_halves(
    model: SizedModel, compiled: CompiledModel, form: Compression, data: Batch, z: np.ndarray, rng: np.random.Generator
) -> tuple[Batch, np.ndarray]:
    """Every first half and then every second, and the studies whose sample holds enough events to stand for them."""
    terms, faithful, both = [], np.ones(len(z), bool), np.tile(np.arange(len(z)), 2)
    gradient = target_gradient(model.functions.target, z)
    for index, (sized, tiles) in enumerate(zip(model.terms, data.terms, strict=True)):
        if not form.thins(sized):
            terms.append(tiles.take(both))
            continue
        weights, *arrays = (np.broadcast_to(x, (len(z), *x.shape[1:])) for x in tiles.by_row)
        # A row keeps its luck as rows are added after it, so that a later look extends an earlier one.
        luck = np.random.default_rng(rng.integers(2**62)).normal(size=weights.shape[::-1]).T
        halves, enough = _halves(weights, _scores(compiled, index, tiles, z), gradient, luck)
        faithful &= enough
        at = np.argsort(halves == 0, axis=1, kind="stable")[:, : max(1, np.count_nonzero(halves, axis=1).max())]
        columns = [tiled(x[both[:, None], at], sized.term.tile) for x in arrays]
        kept = tiled(np.take_along_axis(halves, at, axis=1), sized.term.tile, zero_padding=True)
        terms.append(Tiles(kept, columns[: len(tiles.inputs)], columns[len(tiles.inputs) :]))
    return Batch(terms, np.arange(len(both))), faithful


def _scores(compiled: CompiledModel, index: int, tiles: Tiles, z: np.ndarray) -> np.ndarray:
    """As (data sets, rows, parameters)."""
    with suppress(NotDifferentiable):
        return compiled.need_density().row_scores(index, z, tiles)
    return compiled.numeric.row_scores(index, z, tiles)


def _halves(
    weights: np.ndarray, scores: np.ndarray, gradient: np.ndarray, luck: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    is_real = np.abs(weights - 1) < 0.05
    real, sampled = weights * is_real, weights * ~is_real
    is_finite = np.isfinite(scores).all(axis=(1, 2))
    scores = np.nan_to_num(scores, posinf=0, neginf=0)
    influence = (scores @ (_inverse_gram(weights, scores) @ gradient)) ** 2
    noise = ((sampled**2)[:, None] @ influence**2) / ((weights[:, None] @ influence) ** 2).clip(1e-300)
    centred, least = _calibrated(sampled, scores, 0.0)
    wanted = (np.sqrt(centred) * luck)[:, None] @ scores
    turn = np.cumsum(sampled > 0, axis=1) % 2
    (first, least_first), (second, least_second) = (
        _calibrated(2 * sampled * (turn == i), scores, wanted) for i in (0, 1)
    )
    is_mild = np.min([least, least_first, least_second], axis=0) > tuning.LEAST_ADJUSTMENT
    enough = is_finite & is_mild & (noise.max(axis=(1, 2)) < 1 / tuning.LEAST_EVENTS)
    return np.concatenate([real + first, real + second]), enough


def _inverse_gram(weights: np.ndarray, scores: np.ndarray) -> np.ndarray:
    gram = (scores * weights[..., None]).mT @ scores
    scale = np.sqrt(np.einsum("bii->bi", gram))[..., None]
    scale = np.where(scale > 0, scale, 1)
    return np.linalg.pinv(np.nan_to_num(gram / scale / scale.mT), rtol=1e-11, hermitian=True) / scale / scale.mT


def _calibrated(weights: np.ndarray, scores: np.ndarray, wanted: np.ndarray | float) -> tuple[np.ndarray, np.ndarray]:
    """The nearest weights that give this total score, and the least factor by which one had to be multiplied."""
    factors = 1 + (scores @ (_inverse_gram(weights, scores) @ (wanted - weights[:, None] @ scores).mT))[..., 0]
    return weights * factors.clip(0), np.where(weights > 0, factors, 1).min(axis=1)
