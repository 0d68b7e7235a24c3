"""Runs blocks of studies on all cores, checks the fits, and keeps only their summaries."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.special import ndtr

from pymc_samplesize.criteria import Criterion
from pymc_samplesize.engines.fits import Fits
from pymc_samplesize.engines.toolbox import Rung
from pymc_samplesize.errors import ModelError
from pymc_samplesize.model.parameters import Values
from pymc_samplesize.results import advice
from pymc_samplesize.simulation import checks
from pymc_samplesize.simulation.block import BLOCK, Block, forms
from pymc_samplesize.simulation.choice import Choice, choose, unreliable
from pymc_samplesize.simulation.law import SimulatedLaw
from pymc_samplesize.simulation.progress import Progress
from pymc_samplesize.simulation.setup import Setup
from pymc_samplesize.simulation.strata import Truths
from pymc_samplesize.simulation.workers import on_all_cores

_MOST_DOUBTFUL = 0.02


@dataclass
class Results:
    """Fitted studies of one size, with the target's true value in each."""

    fits: Fits
    truth: np.ndarray
    weights: np.ndarray

    @classmethod
    def join(cls, pieces: list["Results"]) -> "Results":
        truth, weights = (np.concatenate([getattr(x, name) for x in pieces]) for name in ("truth", "weights"))
        return cls(Fits.join([each.fits for each in pieces]), truth, weights)

    def __len__(self) -> int:
        return len(self.weights)

    def first(self, count: int) -> "Results":
        return Results(self.fits[:count], self.truth[:count], self.weights[:count])

    def ranks(self) -> np.ndarray:
        """The posterior probability below the truth. A thinned study has only its mean and variance to give it."""
        fits = self.fits
        return np.where(np.isnan(fits.rank), ndtr((self.truth - fits.mean) / np.sqrt(fits.variance)), fits.rank)

    def law(self, criterion: Criterion) -> SimulatedLaw:
        fits = self.fits
        values = criterion.statistic(fits.mean, fits.variance)
        shifted = [
            criterion.statistic(fits.mean, fits.variance + np.sqrt(fits.noise)),
            criterion.statistic(fits.mean + np.copysign(np.sqrt(fits.mean_noise), fits.mean), fits.variance),
        ]
        noise = np.nan_to_num(((np.array(shifted) - values) ** 2).sum(axis=0), posinf=0)
        return SimulatedLaw(np.where(self.weights[:, None] > 0, values, 0), noise, self.weights)


@dataclass
class _Size:
    choice: Choice
    pieces: list[Results] = field(default_factory=list)
    findings: dict[str, Any] = field(default_factory=dict)


class Studies:
    """The studies of one calculation. Asking for more of a size extends those already fitted."""

    def __init__(self, setup: Setup, truths: Truths, progress: Progress, least: Choice | None = None) -> None:
        self.setup, self.truths, self._progress, self._least = setup, truths, progress, least
        self._sizes: dict[int, _Size] = {}

    def with_truths(self, truths: Truths) -> "Studies":
        return Studies(self.setup, truths, self._progress, self._least)

    def block(self, n: int, index: int) -> Block:
        return Block(self.setup, self.setup.growth.at(n), self.truths, index)

    def choice(self, n: int) -> Choice:
        if n not in self._sizes:
            self._progress.update(f"Choosing an engine at n = {n:,}", 0, 1)
            # More groups are as far from Gaussian as fewer, and to try again would cost a compilation.
            earlier = [size.choice for size in self._sizes.values() if size.choice.rung.engine == "hmc"]
            least = self._least
            if earlier and self.setup.parameters_grow and not least:
                least = Choice(Rung.SHORT_CHAINS, earlier[0].reason)
            self._sizes[n] = _Size(choose(self.block(n, 0), self.setup.engine, least, self._progress.tick))
        return self._sizes[n].choice

    def rows_per_dataset(self, n: int) -> int:
        layout = self.setup.growth.at(n)
        form = forms(layout, self.setup.simulator is not None)[0]
        return sum(form.rows(sized) * sized.part.values_per_row for sized in layout.parts)

    def findings(self, n: int) -> dict[str, Any]:
        """What ``check_engine`` and ``check_results`` found."""
        return self._sizes[n].findings

    def stream(self, n: int, datasets: int, done: int = 0) -> Iterator[Results]:
        """Fit the data sets from ``done``, a whole number of blocks, and yield them block by block."""
        rungs, layout = self.choice(n).rungs, self.setup.growth.at(n)

        def run(first: int) -> Results:
            count = min(BLOCK, datasets - first)
            block = Block(self.setup, layout, self.truths, first // BLOCK)
            return Results(block.fit(rungs, count, self._progress.tick), block.truth[:count], block.weights[:count])

        for results in on_all_cores(run, range(done, datasets, BLOCK), self._progress):
            done += len(results)
            self._progress.update(f"Fitting studies of n = {n:,}", done, datasets)
            yield results

    def run(self, n: int, datasets: int) -> Results:
        self.choice(n)
        pieces = self._sizes[n].pieces
        if sum(map(len, pieces)) < datasets:
            pieces[:] = [piece for piece in pieces if len(piece) == BLOCK]
            pieces += list(self.stream(n, datasets, BLOCK * len(pieces)))
        return Results.join(pieces[: -(-datasets // BLOCK)]).first(datasets)

    def checked(self, n: int, datasets: int) -> Results:
        """Run, with every check."""
        self.check_engine(n)
        results = self.run(n, datasets)
        self.check_results(n, results)
        return results

    def true_values(self, n: int, datasets: int) -> Values:
        blocks = [self.block(n, index).theta for index in range(-(-datasets // BLOCK))]
        return {name: np.concatenate([each[name] for each in blocks])[:datasets] for name in blocks[0]}

    def refuse_unbounded(self, n: int, criterion: Criterion) -> None:
        """Refuse a target whose posterior has no variance in the studies that the criterion depends on."""
        results = Results.join(self._sizes[n].pieces)
        share = results.weights @ np.isinf(results.fits.variance).any(axis=1) / results.weights.sum()
        if share > (0 if criterion.moments else _MOST_DOUBTFUL):
            name = self.setup.growth.first.reading.target.name
            raise advice.no_variance(name, f"in {share:.1%} of studies of n = {n:,}")

    def check_engine(self, n: int) -> None:
        """Look for missed modes, and compare cheap fits with thorough ones. Raises ``CheckFailed``."""
        rung, findings = self.choice(n).rung, self.findings(n)
        if not findings:
            block, tick = self.block(n, 0), self._progress.tick
            findings["mode_checks"] = checks.check_modes(block, rung, block.layout.reading.target.name, tick)
            findings["audit_pareto_k"] = checks.audit(block, rung, tick)

    def check_results(self, n: int, results: Results) -> None:
        """Check the fits' calibration and their own diagnostics. Raises ``CheckFailed`` or ``ModelError``."""
        fits, rung = results.fits, self.choice(n).rung
        name = self.setup.growth.first.reading.target.name
        influence = results.weights * np.nan_to_num(fits.variance, posinf=0).max(axis=1)
        shares = [x[~fits.ok].sum() / (x.sum() or 1) for x in (results.weights, influence)]
        if (~fits.ok).sum() > 1 and max(shares) > _MOST_DOUBTFUL:
            raise unreliable(n, fits, name)
        found = checks.calibration(fits, results.truth, results.weights) if self.setup.priors_agree else None
        self.findings(n)["calibration"] = found
        if found and not found.passed:
            if rung == Rung.PYMC:
                raise ModelError(
                    f"Posteriors of {name} are not calibrated, even from NUTS: squared errors are "
                    f"{found.ratio:.2f} times the posterior variance. The model's draws do not follow its own "
                    "density. Check that any custom random= matches logp=, or pass it as simulator=."
                )
            stronger = Rung.SEVERAL_MODES if rung < Rung.SEVERAL_MODES else Rung.LONG_CHAINS
            raise checks.CheckFailed(
                stronger if stronger > rung else Rung.PYMC, "faster fits failed the calibration check"
            )


def until_checks_pass[T](setup: Setup, truths: Truths, progress: Progress, work: Callable[[Studies], T]) -> T:
    """Do the work, and do it again on a stronger engine whenever a check fails."""
    least = None
    while True:
        try:
            return work(Studies(setup, truths, progress, least))
        except checks.CheckFailed as failure:
            least = failure.choice
