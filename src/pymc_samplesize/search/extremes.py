"""Blames the prior where studies fail because its draws are extreme, before slow engines are set to work on them."""

import numpy as np

from pymc_samplesize import tuning
from pymc_samplesize.criteria import Criterion
from pymc_samplesize.fisher.screen import Screen
from pymc_samplesize.model.read.parameters import Values
from pymc_samplesize.model.read.plausible import plausible_values
from pymc_samplesize.simulation.execution.block import Overflow
from pymc_samplesize.simulation.setup import Setup
from pymc_samplesize.simulation.studies import Studies
from pymc_samplesize.simulation.truths.strata import Plain

_TRIED = 32


def values_to_state(setup: Setup) -> Values:
    """For every variable that keeps the model's prior and is no group's effect, so that none is left to overflow."""
    functions = setup.growth.first.functions
    candidates = [name for name in setup.lasting if name not in functions.latent.names] or setup.lasting
    own = [name for name in candidates if name in setup.prior(setup.growth.first).own]
    return plausible_values(functions.parameters, own or candidates)


def culprits(overflow: Overflow, values: Values) -> list[str]:
    def is_extreme(name: str) -> bool:
        drawn = overflow.theta[name]
        is_far = np.nan_to_num(np.abs(drawn - values[name]), nan=np.inf).max() > 10
        return bool(is_far or (not drawn.all() and np.all(values[name])))

    return list(filter(is_extreme, values)) or list(values)


def refuse_hard_fits(studies: Studies, screen: Screen | None, criterion: Criterion, n: int) -> None:
    """Raises ``Overflow`` if many studies defeat the fast engines, while those at the prior's typical values do not."""
    setup = studies.setup
    if (
        setup.engine != "auto"
        or not setup.prior(setup.growth.first).own
        or studies.is_tiny(n)
        or studies.is_improper(n)
    ):
        return
    if screen and not screen.is_vague(criterion):
        return
    block = studies.block(n, 0)
    sample = block.sample(_TRIED)
    failed = sample.positions[block.ladder.needs_chains(sample.job)[: len(sample.positions)]]
    if len(failed) <= tuning.MANY_FAILURES * len(sample.positions):
        return
    typical = Studies(setup.varied(values_to_state(setup)), Plain()).block(n, 0)
    if typical.ladder.needs_chains(typical.sample(_TRIED).job).mean() < len(failed) / len(sample.positions) / 4:
        raise Overflow({name: x[failed] for name, x in block.theta.items()}, "fitted in reasonable time")
