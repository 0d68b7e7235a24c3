"""What the user says of how a study grows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from pymc_samplesize.accrual import Accrual
from pymc_samplesize.attrition import Attrition, rates_in_words
from pymc_samplesize.model.read.frozen import FrozenModel
from pymc_samplesize.wording import listed


@dataclass(frozen=True)
class GrowthOptions:
    """``Design``'s arguments of the same names. After a pilot, the model's observed rows count as collected.

    ``stated`` names the variables that a dict gives true values to. ``candidates`` labels each row of ``covariates``,
    where their shares are to be chosen.
    """

    grow: Any = None
    covariates: Any = None
    censoring: Any = None
    arms: Any = None
    dropout: Any = None
    collected: tuple[str, ...] = ()
    fixed: tuple[str, ...] = ()
    after_pilot: bool = False
    stated: tuple[str, ...] = ()
    candidates: tuple[str, ...] = ()
    accrual: Accrual | None = None

    @property
    def are_defaults(self) -> bool:
        given = self.grow, self.covariates, self.censoring, self.arms, self.dropout, self.accrual
        return all(x is None for x in given) and not self.collected and not self.fixed


def roles_in_words(frozen: FrozenModel, fixed: Sequence[str]) -> list[str]:
    words = [f"new data for {listed(fixed)} keep their present size"] if fixed else []
    if frozen.collected:
        words.append(f"the real data of {listed([x.name for x in frozen.collected])} are kept")
    return words


def loss_in_words(dropout: Any, *, groups: bool = False) -> list[str]:
    if isinstance(dropout, Attrition):
        return [
            f"before each visit after the first, subjects leave at a rate of {rates_in_words(dropout.rate)}, and miss "
            "all later ones"
        ]
    if not dropout:
        return []
    others = ", and no group leaves as a whole: for that, use Attrition" * groups
    return [f"single rows or trials are lost at random, at a rate of {rates_in_words(dropout)}{others}"]
