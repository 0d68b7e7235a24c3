"""Finds the last tooth, where few discrete outcomes make the chance of success jump up and down with n.

Studies then often have the same data, so many can be simulated and each distinct one fitted only once.
"""

import itertools
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from pymc_samplesize import progress
from pymc_samplesize.criteria import Criterion
from pymc_samplesize.engines.fits import FitJob
from pymc_samplesize.laws.sample import binomial_error
from pymc_samplesize.search.approach import OutOfReach
from pymc_samplesize.simulation.execution.block import BLOCK, Block
from pymc_samplesize.simulation.execution.workers import on_all_cores
from pymc_samplesize.simulation.studies import Studies
from pymc_samplesize.simulation.truths.strata import Plain
from pymc_samplesize.simulation.witness import reach_for
from pymc_samplesize.sizes import round_up

_GRID = 40
_COUNTS = (2048, 8192, 32_768)
_BLOCKS_AT_ONCE = 16


def has_counts(studies: Studies) -> bool:
    setup, model = studies.setup, studies.setup.growth.first
    outcomes = [y for sized in model.terms for y in sized.term.template_outcomes]
    is_plain = setup.compiles_once and not setup.simulator and setup.ladder(model).model.density is not None
    return is_plain and all(y.dtype.kind in "iub" for y in outcomes)


class Sawtooth:
    def __init__(self, studies: Studies, criterion: Criterion, step: int, max_n: int) -> None:
        self._studies, self._criterion, self._step, self._max_n = studies, criterion, step, max_n
        self._setup = studies.setup
        self._chances: dict[int, tuple[float, float]] = {}

    def _simulated(self, n: int, first: int, stop: int) -> Iterator[tuple[FitJob, np.ndarray]]:
        """Plain studies, each with a number that is the same just where the likelihood is."""
        model, wanted = self._setup.growth.at(n), self._studies.work(n).wanted
        for indices in itertools.batched(range(first // BLOCK, stop // BLOCK), _BLOCKS_AT_ONCE):
            block = Block(self._setup, model, Plain(), *indices, wanted=wanted)
            density = block.ladder.model.need_density()
            typical = np.median(
                self._setup.prior(model).parameters.to_z(self._setup.prior(model).draw(15, np.random.default_rng(0))),
                axis=0,
            )
            points = typical + 0.01 * np.random.default_rng(0).normal(size=(2, len(typical)))
            for simulated in block.pieces(np.arange(len(block.z))):
                job = simulated.job.take(slice(len(simulated.positions)))
                here, there = (density.derivatives(np.tile(z, (len(job), 1)), job.data)[0] for z in points)
                yield job, (here - there).round(8)

    def atom(self, n: int) -> float:
        """The chance that two studies have the same likelihood."""
        keys = np.concatenate([keys for _, keys in self._simulated(n, 0, 4 * BLOCK)])
        counts = np.unique(keys[np.isfinite(keys)], return_counts=True)[1]
        return float(counts @ (counts - 1) / (len(keys) * (len(keys) - 1)))

    def _statistics(self, n: int, job: FitJob) -> np.ndarray:
        """Those that are near the bound are fitted again by the stronger engine, as each can decide a whole tooth."""
        criterion, engine, ladder = (
            self._criterion,
            self._studies.engine(n),
            self._setup.ladder(self._setup.growth.at(n)),
        )

        def of(job: FitJob, method: str) -> np.ndarray:
            fits = ladder.fit(job, method).of_elements(job.elements)
            return criterion.values(fits.posterior(0, job.expectations), self._setup.labels)

        values = of(job, engine.method)
        near = np.flatnonzero(
            ~(np.abs(np.log(values / criterion.bound)) > (0.4 if criterion.located else 0.2)).all(axis=1)
        )
        if (auditor := engine.auditor_for(criterion.is_joint)) and len(near):
            values[near] = of(replace(job.take(near), depth=reach_for([criterion])), auditor)
        return values

    def _chance(self, n: int, most: int) -> tuple[float, float]:
        """With more studies where it is near the chance that is wanted."""
        known: dict[float, np.ndarray] = {}
        met, done = np.zeros(len(self._setup.labels)), 0
        for count in (count for count in _COUNTS if count <= most):
            progress.update(f"following the sawtooth at n = {n:,}", done, count)
            for job, keys in self._simulated(n, done, count):
                distinct, first, repeats = np.unique(keys, return_index=True, return_counts=True)
                if len(new := [i for i, key in enumerate(distinct.tolist()) if key not in known]):
                    known.update(zip(distinct[new].tolist(), self._statistics(n, job.take(first[new])), strict=True))
                met += repeats @ (np.array([known[key] for key in distinct.tolist()]) < self._criterion.bound)
            chance, done = float(met.min() / count), count
            error = float(binomial_error(chance, count))
            if abs(chance - self._wanted) > 2.7 * error:
                break
        return chance, error

    @property
    def _wanted(self) -> float:
        return self._criterion.share or 0

    def _try(self, sizes: list[int], most: int) -> None:
        sizes = [n for n in sizes if n not in self._chances and not self._studies.is_improper(n)]
        for n in sizes:
            self._studies.choice(n)
        self._chances.update(zip(sizes, on_all_cores(lambda n: self._chance(n, most), sizes), strict=True))

    def _last(self, errors: float) -> int:
        """The largest size that fails, even with this many standard errors added to its chance."""
        return max(
            (n for n, (chance, error) in self._chances.items() if chance + errors * error < self._wanted), default=0
        )

    def find(self, start: int, atom: float, rtol: float) -> tuple[int, tuple[int, int]]:
        """The size after the last failure, and its interval. It comes down from well above the smooth crossing."""
        step, most = self._step, _COUNTS[-1 if rtol < 0.02 else -2]
        width = float(np.clip(5 * atom, 0.08, 0.45))
        stride = round_up(2 * width * start / _GRID, step)
        n = top = min(round_up(start * (1 + width), step), round_up(self._max_n, step))
        while True:
            while n > self._last(2):
                self._try([size for size in (n, n - stride) if size > 0], most)
                n -= 2 * stride
            if self._last(0) * (1 + width / 2) <= top or top >= self._max_n:
                break
            # A tooth so near the top may have others beyond it.
            top = min(round_up(self._last(0) * (1 + width), step), round_up(self._max_n, step))
            self._try(list(range(top, self._last(0), -stride)), most)
        self._look_between(stride, atom, most)
        while (gap := self._after(last := self._last(0)) - last) > max(step, rtol * last / 2):
            self._try([middle := last + round_up(gap / 2, step)], most)
            if middle not in self._chances:
                break
        answer = self._after(self._last(0))
        if answer > round_up(self._max_n, step):
            raise OutOfReach(self._max_n, answer)
        # Between the sizes that were tried, a later tooth can dip a little lower than any that was seen.
        unseen = 0 if stride == step else stride
        return answer, (self._last(2) + step, max(answer, self._after(self._last(-2))) + unseen)

    def _look_between(self, stride: int, atom: float, most: int) -> None:
        """A tooth can be narrower than the stride. So try more sizes, from the last whose margin is under a tooth."""
        fine = round_up(stride / 4, self._step)
        n = stride + max((n for n, (chance, _) in self._chances.items() if chance < self._wanted + atom), default=0)
        while n > self._last(2) and fine < stride:
            self._try([size for size in (n, n - fine) if 0 < size <= self._max_n], most)
            n -= 2 * fine

    def _after(self, n: int) -> int:
        return min((size for size in self._chances if size > n), default=n + self._step)
