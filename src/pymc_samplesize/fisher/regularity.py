"""Refuses models in which n u² has no finite limit, or the limit no finite moments."""

import numpy as np

from pymc_samplesize import progress, tuning
from pymc_samplesize.engines.importance.engine import multi_start
from pymc_samplesize.errors import NoLimit
from pymc_samplesize.fisher.limit_variance import LimitVariance
from pymc_samplesize.fisher.screen import Screen
from pymc_samplesize.simulation.execution.block import Block
from pymc_samplesize.simulation.setup import Setup
from pymc_samplesize.simulation.streams import Stream
from pymc_samplesize.simulation.truths.strata import Plain
from pymc_samplesize.wording import listed, paste_line

STILL_PLANS = "sample_size needs no such limit, and still works."
_DEPTHS = np.array([1e-4, 1e-8, 1e-12])


def check(setup: Setup, screen: Screen, v: LimitVariance) -> None:
    name, rng = v.model.functions.target.name, setup.rng(Stream.IDENTIFIED)
    theta = v.prior.draw(16, rng)
    if np.isinf(v(theta, rng)[0]).any(axis=1).mean() > 0.5:
        raise NoLimit(
            f"{name} is not identified: the Fisher information is singular in a direction that changes it, so its "
            "posterior variance does not fall as 1/n. Choose a target that the data determine, or add groups "
            "with grow=."
        )
    if not setup.growth.is_steady and not v.units:
        _check_steady(setup, screen, v)
    if not v.units:
        progress.update("looking for other values that give the same data")
        _check_one_solution(setup, v)
    _check_tails(setup, screen, v)


def _check_steady(setup: Setup, screen: Screen, v: LimitVariance) -> None:
    other = LimitVariance(setup, screen.density, setup.growth.at(v.model.n // 2))
    rng = setup.rng(Stream.STEADY)
    theta = v.prior.draw(8, rng)
    if np.abs(np.log(np.nanmedian(other(theta, rng, 8)[0] / v(theta, rng, 8)[0], axis=0))).max() > 0.2:
        raise NoLimit(
            "The study's information does not grow in proportion to n, as with a time trend, so n u² has "
            f"no limit. {STILL_PLANS}"
        )


def _check_one_solution(setup: Setup, v: LimitVariance) -> None:
    """The information is local, and cannot see distant values that fit the data as well."""
    block = Block(setup, v.model, Plain(), 0)
    job, density = block.sample(8).job, block.ladder.model.need_density()
    modes, _, owners = multi_start(block.ladder.model, 9).modes(job)
    if len(owners) == len(np.unique(owners)):
        return
    likelihood = (
        density.derivatives(modes.centre, job.data.take(owners))[0] - density.prior_derivatives(modes.centre)[0]
    )
    target, first = v.model.functions.target, np.searchsorted(owners, owners)
    values = target(modes.centre)
    spread = np.abs(target(modes.at(np.eye(modes.centre.shape[1]))) - values[:, None]).sum(axis=1)
    rival = (np.abs(likelihood - likelihood[first]) < 0.1) & (np.abs(values - values[first]) > 6 * spread).any(axis=1)
    if len(np.unique(owners[rival])) >= 2:
        raise NoLimit(
            f"{target.name} is not identified: distant values of it give the data the same law, as with a sign or "
            "with swapped labels, so its posterior variance never vanishes. Constrain the model to one of them."
        )


def _check_tails(setup: Setup, screen: Screen, v: LimitVariance) -> None:
    rng, names = setup.rng(Stream.LIMIT_TAILS), []
    for marginal in screen.marginals:
        for upper in (False, True):
            fixed = screen.along(marginal, upper, _DEPTHS)
            theta = v.prior.draw(len(_DEPTHS), rng, {name: fixed[name] for name in setup.lasting})
            along = v(theta, rng, 4)[0].max(axis=1)
            along = along[np.isfinite(along)]
            if len(along) > 1 and along[-1] > tuning.TAIL_WITHOUT_VARIANCE * along[-2]:
                names += screen.movers(marginal)
    if names:
        raise too_extreme(screen, list(dict.fromkeys(names)))


def too_extreme(screen: Screen, names: list[str] | None = None) -> NoLimit:
    names = names or screen.typical.names
    return NoLimit(
        f"Under the design prior of {listed(names)}, the SD of v is infinite, or rests on values too extreme "
        f"to reach, so gamma and k* do not exist. {STILL_PLANS} Or state the values that you expect:\n"
        + paste_line({name: screen.typical.values[name] for name in names})
    )
