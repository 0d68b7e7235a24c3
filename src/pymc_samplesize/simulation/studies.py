"""The studies of one calculation: chooses the engine at each size, has them fitted, and checks the fits."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from pymc_samplesize import advice, progress, tuning
from pymc_samplesize.criteria import APVC, Criterion, expectations_of
from pymc_samplesize.data.arms import generator_of
from pymc_samplesize.engines import checks
from pymc_samplesize.engines.base import CheckFailed, Choice, Engine
from pymc_samplesize.engines.fits import Wanted
from pymc_samplesize.engines.ladder import rung
from pymc_samplesize.errors import ModelError
from pymc_samplesize.model.read.outcome import Rule
from pymc_samplesize.model.read.parameters import Values
from pymc_samplesize.simulation import witness
from pymc_samplesize.simulation.datasets.compression import values_per_dataset
from pymc_samplesize.simulation.datasets.draw import Compression
from pymc_samplesize.simulation.execution.block import BLOCK, Block
from pymc_samplesize.simulation.execution.scheduler import Work, fitted_blocks
from pymc_samplesize.simulation.fitted import FittedSample
from pymc_samplesize.simulation.setup import Setup
from pymc_samplesize.simulation.truths.strata import Plain, Truths
from pymc_samplesize.simulation.witness import Bias
from pymc_samplesize.wording import listed


@dataclass
class _Size:
    choice: Choice
    results: FittedSample | None = None
    findings: dict[str, Any] = field(default_factory=dict)


class _ShortcutFailed(Exception):
    """The work must be done again, with more of each study's rows."""


class Studies:
    """The studies of one calculation. Asking for more of a size extends those already fitted."""

    def __init__(
        self,
        setup: Setup,
        truths: Truths,
        criteria: Sequence[Criterion] = (),
        least: Choice | None = None,
    ) -> None:
        self.setup, self.truths, self._criteria, self._least = setup, truths, criteria, least
        self._sizes: dict[int, _Size] = {}

    def with_truths(self, truths: Truths) -> "Studies":
        return Studies(self.setup, truths, self._criteria, self._least)

    def block(self, n: int, index: int) -> Block:
        return Block(self.setup, self.setup.growth.at(n), self.truths, index)

    def engine(self, n: int) -> type[Engine]:
        return rung(self.choice(n).method)

    def choice(self, n: int) -> Choice:
        if n not in self._sizes and (known := self._chosen_nearby(n)):
            self._sizes[n] = _Size(known)
        if n not in self._sizes:
            progress.update(f"choosing an engine at n = {n:,}")
            least = self._least
            lasting = [x.choice for size, x in self._sizes.items() if rung(x.choice.method).lasts and n < 2 * size]
            if lasting and self.setup.parameters_grow and not least:
                least = Choice(rung(rung(lasting[0].method).name).method, lasting[0].reason)

            def work() -> Choice:
                block = self.block(n, 0)
                return block.ladder.choose(block.trial(), least)

            self._sizes[n] = _Size(self._recalled((n, least), work))
        return self._sizes[n].choice

    def _chosen_nearby(self, n: int) -> Choice | None:
        """More groups make a posterior easier, and the answer's own size is audited whatever is chosen."""
        reach = 8 if self.setup.parameters_grow else 1.5
        known = (x.choice for size, x in self._sizes.items() if size / 1.5 <= n <= reach * size)
        return next((choice for choice in known if rung(choice.method).carries_over), None)

    def _recalled[T](self, what: tuple, work: Callable[[], T]) -> T:
        memory, key = self.setup.shared.memory, (self.setup.token, self.truths.token, what)
        return memory.get(key) or memory.put(key, work())

    def rows_per_dataset(self, n: int) -> int:
        model = self.setup.growth.at(n)
        return values_per_dataset(model, self.setup.forms(model)[0])

    def is_improper(self, n: int) -> bool:
        """Whether there are fewer observed values than parameters with a flat prior."""
        model = self.setup.growth.at(n)
        parameters = model.functions.parameters
        flat = sum(parameters.slices[name].stop - parameters.slices[name].start for name in parameters.improper)
        return values_per_dataset(model, Compression()) < flat and not parameters.has_data

    def is_tiny(self, n: int) -> bool:
        """Whether a failure to fit can be put down to the size alone."""
        parameters = self.setup.growth.first.functions.parameters
        return n <= 2 * sum(math.prod(parameters.shapes[name]) for name in self.setup.lasting)

    def findings(self, n: int) -> dict[str, Any]:
        """What the checks found."""
        return self._sizes[n].findings

    def work(self, n: int) -> Work:
        wanted = Wanted(expectations_of(self._criteria))
        if self.engine(n).reaches_tails:
            applies = [each.applies_to(self.setup.labels) for each in self._criteria]
            focus = tuple(np.flatnonzero(np.any(applies, axis=0)).tolist()) if applies else ()
            wanted = wanted._replace(depth=witness.reach_for(self._criteria), focus=focus)
        return Work(self.setup, self.truths, n, self.choice(n).method, wanted)

    def stream(self, n: int, datasets: int, done: int = 0) -> Iterator[FittedSample]:
        """Fit the data sets from ``done``, a whole number of blocks, and yield them block by block."""
        tasks = [(first // BLOCK, min(BLOCK, datasets - first)) for first in range(done, datasets, BLOCK)]
        engine = self.engine(n)
        cause = "" if engine.is_light else f"They need {engine.description}, because {self.choice(n).reason}."
        report = partial(progress.update, f"fitting studies of n = {n:,}", total=datasets, cause=cause)
        report(done)
        with closing(fitted_blocks(self.work(n), tasks)) as blocks:
            for results in blocks:
                done += len(results)
                yield results
                report(done)

    def run(self, n: int, datasets: int) -> FittedSample:
        self.choice(n)
        size = self._sizes[n]
        if size.results is None or len(size.results) < datasets:
            done = len(size.results or ()) // BLOCK * BLOCK
            pieces = [size.results.first(done)] if size.results else []
            try:
                for piece in self.stream(n, datasets, done):
                    pieces.append(piece)
            # An unfinished plan rests on every block that was finished.
            finally:
                if sum(map(len, pieces)) > len(size.results or ()):
                    size.results = FittedSample.join(pieces)
        assert size.results
        sample = size.results.first(datasets)
        sample.true_values = partial(self._true_values, n, len(sample))
        return sample

    def so_far(self, n: int) -> FittedSample:
        return self.run(n, len(self._sizes[n].results or ()))

    def checked(self, n: int, datasets: int | None) -> FittedSample:
        """Run, with every check."""
        datasets = datasets or self.engine(n).budget.usual
        self.check_uncorrected(n, datasets)
        results = self.run(n, datasets)
        self.check_results(n, results)
        return results

    def _true_values(self, n: int, datasets: int) -> Values:
        blocks = [self.block(n, index).theta for index in range(-(-datasets // BLOCK))]
        return {name: np.concatenate([each[name] for each in blocks])[:datasets] for name in blocks[0]}

    def refuse_unbounded(self, n: int, criterion: Criterion) -> None:
        """Refuse a target whose posterior has no variance in the studies that the criterion depends on."""
        results = self._sizes[n].results
        assert results
        endless = np.isinf(results.fits.variance) & np.isinf(results.law(criterion).values)
        share = results.weights @ endless.any(axis=1) / results.weights.sum()
        if share > (0 if criterion.moments else tuning.MOST_DOUBTFUL):
            name = self.setup.growth.first.functions.target.name
            raise advice.no_variance(name, f"in {share:.1%} of studies of n = {n:,}")

    def check_engine(self, n: int) -> None:
        """Look for missed modes, and refuse tails that are out of reach. Raises ``CheckFailed``."""
        engine = self.engine(n)
        reaches_tails = rung(engine.auditor or engine.method).reaches_tails
        for each in (x for x in self._criteria if x.depth):
            # A stated tail sets the engine's reach. One that follows from the data may lie beyond it.
            depth = each.depth_given(np.median(self.run(n, BLOCK).posterior().sd, axis=0)) or 1
            deepest = min(tuning.DEEPEST, each.depth or 1) if reaches_tails else tuning.DEEPEST_FOR_CHAINS
            if depth < deepest * (1 - 1e-9):
                raise advice.too_deep(each, depth, engine.description, deepest)

        def check() -> dict[str, Any]:
            block = self.block(n, 0)
            _check_quadrature(block)
            return {"mode_checks": block.ladder[engine.method].check_modes(block.trial())}

        self.findings(n).update(self._recalled(("modes", n, engine.method), check))

    def check_uncorrected(self, n: int, datasets: int) -> None:
        """For a calculation that takes the fits as they are."""
        self.check_engine(n)
        for criterion in self._criteria or [APVC(1.0)]:
            self.confirm(n, criterion, min(datasets, 4 * BLOCK), tuning.MOST_UNCORRECTED, tuning.MOST_UNCORRECTED / 2)

    def confirm(self, n: int, criterion: Criterion, datasets: int, tolerance: float, wanted_error: float) -> Bias:
        """The bias of all shortcuts, from among the first ``datasets``. One beyond the ``tolerance`` is dropped."""
        work, sample, auditor = self.work(n), self.run(n, datasets), self.engine(n).auditor_for(criterion.is_joint)
        progress.update(f"confirming the fits at n = {n:,}")
        key = n, work.method, criterion, datasets, wanted_error
        of_engine = self._recalled(("engine", *key), lambda: witness.engine_bias(work, sample, criterion, wanted_error))
        if auditor and of_engine.exceeds(tolerance):
            raise CheckFailed(auditor, "faster fits were biased when a stronger engine refitted the same data")
        of_data, is_exact = self._recalled(("data", *key), lambda: witness.data_bias(work, sample, criterion))
        if of_data.exceeds(tolerance):
            raise _ShortcutFailed
        terms = self.setup.growth.at(n).terms
        doubts = [rows.error(x.rows) for x in terms if not is_exact and (rows := generator_of(x.source))]
        doubts.append(witness.unmeasured(self.engine(n), sample, criterion))
        parts = [of_engine.credited(), *([] if is_exact else [of_data.credited()])]
        bias = Bias(sum(x.shift for x in parts), math.hypot(*(x.error for x in parts), *doubts))
        self.findings(n).update(
            refitted=of_engine.studies, resimulated=of_data.studies, bias=bias.shift, bias_se=bias.error
        )
        # A shift that may be noise widens the interval, and leaves n where it is.
        is_clear = abs(bias.shift) > max(2 * bias.error, 0.002)
        return bias if is_clear else Bias(0, math.hypot(bias.shift, bias.error))

    def check_results(self, n: int, results: FittedSample) -> None:
        """Check the fits' calibration and their own diagnostics. Raises ``CheckFailed`` or ``ModelError``."""
        fits, successor = results.fits, self.engine(n).successor
        name = self.setup.growth.first.functions.target.name
        influence = results.weights * np.nan_to_num(fits.variance, posinf=0).max(axis=1)
        shares = [x[~fits.ok].sum() / (x.sum() or 1) for x in (results.weights, influence)]
        if (~fits.ok).sum() > 1 and max(shares) > tuning.MOST_DOUBTFUL:
            raise checks.unreliable(n, fits, name)
        found = checks.calibration(fits, results.truth, results.weights) if self.setup.priors_agree else None
        self.findings(n)["calibration"] = found
        if found and not found.passed:
            if successor is None:
                raise ModelError(
                    f"Posteriors of {name} are not calibrated, even from NUTS: squared errors are "
                    f"{found.ratio:.2f} times the posterior variance. The model's draws do not follow its own "
                    "density. Check that any custom random= matches logp=, or pass it as simulator=."
                )
            raise CheckFailed(successor, "faster fits failed the calibration check")

    def until_checks_pass[T](self, work: Callable[["Studies"], T]) -> T:
        """Do the work, and do it again with a stronger engine or fewer shortcuts whenever a check fails."""
        setup, least = self.setup, self._least
        try:
            return work(self)
        except CheckFailed as failure:
            least = failure.choice
        except _ShortcutFailed:
            setup = setup.varied(fidelity=setup.fidelity + 1)
        return Studies(setup, self.truths, self._criteria, least).until_checks_pass(work)


def _check_quadrature(block: Block) -> None:
    for i, term in enumerate(block.model.functions.terms):
        if names := [each.name for each in term.observed if each.rule is Rule.QUADRATURE]:
            job = block.sample(16).job
            errors = term.quadrature_error(term.parameters.to_theta(job.start), job.data.terms[i].take(job.data.index))
            if not np.average(errors, weights=job.weights + 1e-300) < tuning.MISSING_TOLERANCE:
                raise ModelError(
                    f"The missing values of {listed(names)} cannot be integrated out accurately, because at some true "
                    "values the outcomes all but determine them. State the effects that you expect with design_prior=, "
                    "or fill them with placeholders and allow for their loss with dropout=."
                )


def plain_results(setup: Setup, n: int, datasets: int | None, criteria: Sequence[Criterion] = ()) -> FittedSample:
    """Checked studies, all of the same weight, on which these criteria can be judged."""
    return Studies(setup, Plain(), criteria).until_checks_pass(lambda studies: studies.checked(n, datasets))
