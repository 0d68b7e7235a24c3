"""What an engine must do, and what it must say of itself."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from typing import ClassVar

import numpy as np

from pymc_samplesize.engines.compiled import CompiledModel
from pymc_samplesize.engines.fits import FitJob, Fits
from pymc_samplesize.engines.starts import Starts
from pymc_samplesize.errors import ModelError
from pymc_samplesize.memory import Memory

_PIECE_BYTES = 2**23


@dataclass(frozen=True)
class Budget:
    """How many studies an engine's speed affords.

    Attributes
    ----------
    first_look, least, most : int
        At each size that a search tries, behind an answer, and at the most for ``rtol=0.01``.
    usual : int
        Where a call is not told how many.
    audited : int
        The most that its auditor refits.
    located : int
        How many times as many are needed where the posterior's location matters, as it varies more than its width.
    """

    first_look: int
    least: int
    most: int
    usual: int
    audited: int = 32
    located: int = 2


@dataclass(frozen=True)
class Choice:
    method: str
    reason: str


class CheckFailed(Exception):
    """The work must be done again, with at least this method."""

    def __init__(self, method: str, reason: str) -> None:
        self.choice = Choice(method, reason)


class Trial:
    """Studies of size n, on which to try engines. ``asked`` is the user's ``engine=``."""

    def __init__(
        self, sample: Callable[[int], FitJob], engine: Callable[[str], "Engine"], n: int, asked: str, groups_grow: bool
    ) -> None:
        self.sample, self.engine, self.n, self.asked, self.groups_grow = cache(sample), engine, n, asked, groups_grow
        self.fits = cache(lambda method, count: engine(method).fit(self.sample(count)))


class Engine(ABC):
    """One rung of the ladder. Other rungs are named by their ``method``.

    Attributes
    ----------
    name, method, description : str
        What ``engine=`` and plans call it, which of that name's variants this is, and how a report puts it.
    fallback : str or None
        Fits the single data sets that fail this one's checks. With ``trusts_fallback`` false, they stay doubtful.
    auditor : str or None
        Refits some data sets to measure this one's bias, and takes over if that is large.
    reaches_tails : bool
        Whether it can find tail probabilities that are too small to count among ordinary draws.
    successor : str or None
        Takes over if the posteriors are not calibrated.
    on_demand : bool
        Whether it is used only when it is asked for, or a failed check names it.
    last_resort : bool
        Whether to use it when its name was asked for and none of that name suits.
    keeps_doubtful : bool
        Whether a fit that fails its checks is still better than none.
    is_light : bool
        Whether a fit costs so little that Python's share of the work matters.
    audit_repeats : int
        How often it fits each data set that its auditor does, so that its own noise averages out.
    carries_over : bool
        Whether, once it suits one size, it needs no trial at similar ones.
    lasts : bool
        Whether, once needed for some number of groups, it is for a similar number too, which saves a compilation.
    """

    name: ClassVar[str]
    method: ClassVar[str]
    description: ClassVar[str]
    budget: ClassVar[Budget]
    fallback: ClassVar[str | None] = "long_chains"
    auditor: ClassVar[str | None] = None
    successor: ClassVar[str | None] = "long_chains"
    trusts_fallback = True
    needs_jax = True
    on_demand = last_resort = keeps_doubtful = is_light = carries_over = lasts = reaches_tails = False
    mode_checks, audit_repeats = 8, 1

    def __init__(self, model: CompiledModel) -> None:
        self.model, self.target = model, model.functions.target
        self._finished = Memory(_PIECE_BYTES)

    @classmethod
    def auditor_for(cls, is_joint: bool) -> str | None:
        """An engine that follows one element into its tails says little of how several vary together."""
        return cls.auditor

    @abstractmethod
    def fit(self, job: FitJob) -> Fits:
        """Raises ``NotDifferentiable`` if JAX cannot serve."""

    def _in_pieces(self, job: FitJob, size: int, fit: Callable[[FitJob], Fits]) -> Fits:
        """For an engine so slow that the time may run out within one block. It remembers the pieces."""
        pieces = []
        for first in range(0, len(job), size):
            some = job.take(slice(first, first + size))
            key = some.digest([variable.get_value() for variable in self.model.functions.live])
            if (fits := self._finished.get(key)) is None:
                fits = fit(some)
                self._finished.put(key, fits, 4000 + 2 * fits.quantiles.nbytes)
            pieces.append(fits)
        return Fits.join(pieces)

    def serves(self) -> bool:
        """Whether its own checks can vouch for a single fit of this model, as a fallback's must."""
        return True

    def suits(self, trial: Trial) -> str | None:
        """Why it should fit this model's studies, or None if it should not."""
        return "it was asked for"

    def check_modes(self, trial: Trial) -> int:
        """Fit some data sets from starts that do not know the truth, and return how many."""
        job, count = trial.sample(self.mode_checks), 4
        starts = self.model.once(Starts)(job.start, job.keys, count).reshape(len(job) * count, -1)
        owners = np.repeat(np.arange(len(job)), count)
        fits = self.fit(replace(job.take(owners), start=starts, keys=job.keys[owners] + np.arange(len(owners))))
        self._compare_starts(fits, fits[owners * count], owners)
        return len(job)

    def _compare_starts(self, fits: Fits, home: Fits, owners: np.ndarray) -> None:
        """``home`` holds the fit of the same data set from the true values."""
        allowance = 3 + np.sqrt(self.model.functions.parameters.size)
        as_good = fits.ok & home.ok & ~(fits.mean_log_density < home.mean_log_density - allowance)
        apart = as_good & ((fits.mean - home.mean) ** 2 > 9 * (fits.variance + home.variance)).any(axis=1)
        if len(np.unique(owners[apart])) >= 2:
            raise ModelError(
                f"The posterior of {self.target.name} has several modes that Markov chains cannot move between, so its "
                "variance cannot be found. Identify the model, with a positive prior for a sign or an ordered "
                "transform for labels, or choose a target that is the same in every mode."
            )
