"""The design for any PyMC model."""

import dataclasses
import inspect
import os
import pickle
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self

import cloudpickle
import pymc as pm
import xarray as xr

from pymc_samplesize import arguments
from pymc_samplesize.accrual import Accrual
from pymc_samplesize.attrition import Attrition
from pymc_samplesize.checking.verify import verify
from pymc_samplesize.conjugate.families.base import Family
from pymc_samplesize.data.candidates import Candidates
from pymc_samplesize.designs.base import BaseDesign
from pymc_samplesize.designs.exact.solver import ExactSolver
from pymc_samplesize.designs.grid import Grid
from pymc_samplesize.designs.safety import stated
from pymc_samplesize.designs.simulated.describe import bambi_lines, described
from pymc_samplesize.designs.simulated.obstacles import unless_obstructed
from pymc_samplesize.designs.simulated.recipe import Recipe
from pymc_samplesize.designs.simulated.solver import SimulatedSolver
from pymc_samplesize.designs.simulated.worth import prior_worth
from pymc_samplesize.engines.contained import contained
from pymc_samplesize.engines.ladder import engine_names
from pymc_samplesize.errors import ModelError, NoClosedForm
from pymc_samplesize.model.grow.bambi_function import BambiFunction
from pymc_samplesize.model.grow.choice import size_names
from pymc_samplesize.model.grow.determined import with_free_variables
from pymc_samplesize.model.grow.options import GrowthOptions
from pymc_samplesize.model.read.bambi_copy import detached, is_bambi
from pymc_samplesize.model.read.from_bambi import BambiModel
from pymc_samplesize.model.read.frozen import FrozenModel, live_data, shared_data
from pymc_samplesize.model.read.observed import refuse_other_data
from pymc_samplesize.model.read.recognise import Recognised, recognise, recognise_each
from pymc_samplesize.model.read.stated import refuse_partial_pilot
from pymc_samplesize.model.read.targets import TargetSpec
from pymc_samplesize.results.verification import Verification
from pymc_samplesize.search.solver import RealData, Solution, Solver
from pymc_samplesize.simulation.datasets.custom import Simulator
from pymc_samplesize.simulation.execution.checkpoint import Checkpoint
from pymc_samplesize.simulation.execution.workers import RemoteExecutor
from pymc_samplesize.wording import listed


@dataclass(frozen=True)
class _AfterPilot:
    idata: xr.DataTree
    stated: Any


class Design(BaseDesign):
    """A planned study: the model that will be fitted, and what it should tell us.

    Parameters
    ----------
    model : pymc.Model, bambi.Model or callable
        The model, with pilot or placeholder rows, or a function from n, or from several sizes, to such
        a model. It is never changed. Its observed values give only their shape and type, unless
        ``design_prior="posterior"``.
    target : str, list of str or callable
        A free variable or Deterministic, on its own scale; several of them; or a function from the model to
        an expression. Each element must meet the criterion on its own.
    coords : dict, optional
        Selects elements of the target, by dim and label.
    grow : str or list of str, optional
        What n counts: a dim; a free variable with one element for each group; a ``pm.Data`` of counts;
        ``"trials"``; a list of grouping factors, which keep their proportion unless they have a cost; or a list of
        observed variables, the others being ``collected`` or ``fixed``.
        By default all observed variables grow by rows, in their present proportion, and n counts the first.
        A scalar Binomial grows by trials.
    collected : list of str, optional
        Observed variables or Potentials whose data are real and in hand. Every fit uses their real values, and true
        values come from the posterior given them, unless ``design_prior`` says otherwise.
    fixed : list of str, optional
        Observed variables that are still to be collected, at the size that they have in the model.
    covariates : data frame, dict or callable, optional
        Rows to reuse, or a function ``(n, rng)`` that returns new ones, by ``pm.Data`` name or Bambi column.
        By default the model's own rows are reused evenly.
    design_prior : dict, pymc.Model, xarray.DataTree or "posterior", optional
        Where true values come from. A dict gives numbers, or PyMC ``.dist()``, SciPy or PreliZ distributions,
        by name. A number may be for a Deterministic that fixes one free variable. ``"posterior"``
        fits the model's own data. Variables left out keep the model's prior.
    censoring : float, tuple, dict or callable, optional
        The planned bounds of a ``pm.Censored`` outcome: one bound, ``(lower, upper)``, or a function
        ``(n, rng)`` that returns either, with one value for each row.
    simulator : callable, optional
        ``simulator(values, n, rng)`` returns the observed values, as an array or a dict by name. ``values``
        holds the true value of each free variable, and the rows of each ``pm.Data`` covariate.
    arms : str or sequence, optional
        Which arm each row is in: a ``pm.Data`` or Bambi column, or one label for each row. Arms can then have
        their own ``dropout`` and ``cost``. Separate observed variables, and a Binomial's elements, are arms already.
    dropout : float, dict or Attrition, optional
        The chance that a row or a trial is lost, at random: overall, or by arm. With ``Attrition``, subjects
        leave for good. n then counts those enrolled.
    accrual : Accrual, optional
        For times to an event: when subjects enter, and how long they are followed. It replaces the model's censoring.
    unit : str, optional
        The word for what n counts, such as "patients", in printouts, plots and the report.
    engine : {"auto", "exact", "importance", "hmc", "pymc"}
        Where fits start. Those that fail their checks still go on to a stronger engine.
    random_seed : int or numpy.random.Generator, optional
        The same seed gives the same plan.
    progressbar : bool
        Show a progress bar during long work.
    executor : concurrent.futures.Executor, dask.distributed.Client or joblib.Parallel, optional
        Where batches of studies are fitted. By default, on this machine's cores.
    batch_size : int
        The data sets in each task sent to ``executor``. Neither changes any result.
    checkpoint : path, optional
        A folder in which finished fits are kept, so that a new process carries on from them.

    Raises
    ------
    ModelError
        If the model cannot be planned as given.

    Examples
    --------
    >>> import numpy as np, pymc as pm, pymc_samplesize as pss
    >>> with pm.Model() as model:
    ...     effect = pm.Normal("effect")
    ...     y = pm.Normal("y", pm.Normal("base") + effect * np.array([0, 1]), 1.0, observed=[0.0, 0.0])
    >>> pss.Design(model, "effect", random_seed=1).sample_size(pss.APVC(eps=0.11)).n
    326
    """

    @contained()
    def __init__(
        self,
        model: pm.Model | Callable[[int], pm.Model] | Any,
        target: TargetSpec,
        *,
        coords: Mapping[str, Any] | None = None,
        grow: str | Sequence[str] | None = None,
        collected: str | Sequence[str] = (),
        fixed: str | Sequence[str] = (),
        covariates: Any = None,
        design_prior: Any = None,
        censoring: Any = None,
        simulator: Simulator | None = None,
        arms: Any = None,
        dropout: float | Mapping[Any, float] | Attrition | None = None,
        accrual: Accrual | None = None,
        unit: str | None = None,
        engine: str = "auto",
        random_seed: arguments.Seed = None,
        progressbar: bool = True,
        executor: Any = None,
        batch_size: int = 256,
        checkpoint: str | os.PathLike | None = None,
    ) -> None:
        if engine not in (engines := ("auto", "exact", *engine_names())):
            raise ValueError(f"engine must be one of {engines}, not {engine!r}.")
        if accrual is not None and (not isinstance(accrual, Accrual) or censoring is not None or simulator):
            raise TypeError(
                "accrual must be a pss.Accrual. It sets the censoring, so leave out censoring and simulator."
            )
        if not isinstance(unit, str | None):
            raise TypeError(f'unit must be a word, such as "patients", not {unit!r}.')
        self._covariates = covariates
        self._bambi = detached(model) if is_bambi(model) else None
        after_pilot = isinstance(design_prior, _AfterPilot)
        priors = [
            x for x in ([design_prior.idata, design_prior.stated] if after_pilot else [design_prior]) if x is not None
        ]
        if self._bambi is not None:
            bambi = BambiModel(model, with_covariates=covariates is not None)
            model, self._notes, grow, arms = bambi.model, [bambi.note], bambi.grow(grow), bambi.arms(arms, covariates)
            dropout = bambi.dropout(dropout)
            covariates, priors = bambi.covariates(covariates), list(map(bambi.design_prior, priors))
        elif not isinstance(model, pm.Model) and callable(model) and (function := BambiFunction.of(model)):
            bambi = function.first
            model, self._notes, self._bambi = function, [bambi.note], bambi.spec
            priors = list(map(bambi.design_prior, priors))
        if not isinstance(model, pm.Model) and not callable(model):
            raise TypeError(f"model must be a pm.Model, a bambi.Model or a function of n, not {model!r}.")
        if simulator is not None and not callable(simulator):
            raise TypeError(f"simulator must be a function (values, n, rng), not {simulator!r}.")
        self._unit = unit and "more " * after_pilot + unit
        priors = [with_free_variables(model, prior) for prior in priors]
        if after_pilot:
            refuse_other_data(FrozenModel(model), design_prior.idata)
            refuse_partial_pilot(model, priors[0], priors[1:])
        folder, entropy = None if checkpoint is None else Checkpoint(checkpoint), arguments.entropy(random_seed)
        entropy = folder.seed(entropy) if folder and random_seed is None else entropy
        options = GrowthOptions(
            grow,
            covariates,
            censoring,
            arms,
            dropout,
            arguments.names("collected", collected),
            arguments.names("fixed", fixed),
            after_pilot,
            tuple(str(name) for prior in priors if isinstance(prior, dict) for name in prior),
            accrual=accrual,
        )
        self._recipe = Recipe(
            model,
            target,
            coords,
            options,
            priors,
            simulator,
            "auto" if engine == "exact" else engine,
            entropy,
            folder,
            shared_data(model),
        )
        self._workers = (
            None if executor is None else RemoteExecutor(executor),
            arguments.count("batch_size", batch_size),
        )
        self._progressbar, self._only_exact = progressbar, engine == "exact"
        is_plain = coords is None and simulator is None and options.are_defaults
        self._exact = self._closed_form() if is_plain and engine in ("auto", "exact") else None
        self._solver = self._exact or self._simulated
        if self._only_exact and not self._exact:
            raise ModelError('This model and design prior have no closed form here. Use engine="auto".')

    @classmethod
    def from_pilot(cls, model: pm.Model | Any, idata: xr.DataTree, target: TargetSpec, **options: Any) -> Self:
        """Plan how many more rows, or more groups, to add to those that the model holds.

        The final analysis fits the pilot's rows and the new ones together, under the model's priors.

        Parameters
        ----------
        model : pymc.Model or bambi.Model
            With the pilot's real data.
        idata : xarray.DataTree
            Its fit, from which true values are drawn. A ``design_prior`` overrides it for the variables that it names.
        target, **options
            As for ``Design``.
        """
        if not isinstance(model, pm.Model) and not is_bambi(model):
            raise TypeError(f"from_pilot needs the pm.Model or bambi.Model that holds the pilot's data, not {model!r}.")
        if "posterior" not in getattr(idata, "children", ()):
            raise TypeError("idata must be the pilot's fit, with a posterior group, as from pm.sample.")
        options["design_prior"] = _AfterPilot(idata, options.get("design_prior"))
        return cls(model, target, **options)

    @property
    def _stated(self) -> Any:
        """The design prior, apart from a pilot's fit."""
        return next(iter(self._recipe.priors[self._recipe.options.after_pilot :]), None)

    def _closed_form(self) -> ExactSolver | None:
        if (found := self._recognised()) is None:
            return None
        after_pilot = self._recipe.options.after_pilot
        return ExactSolver(
            self._after_pilot(found) if after_pilot else found.family,
            self._recipe.entropy,
            found.observed,
            f"{'more ' * after_pilot}{found.counts} of {found.observed}",
            found.observed_rows if found.counts == "rows" and not after_pilot else 0,
            found.family if after_pilot else None,
        )

    def _after_pilot(self, found: Recognised) -> Family:
        model = self._recipe.model
        values = FrozenModel(model).observed_values(model[found.observed]).astype(float)
        return found.family.updated(found.observed_rows, values.sum(), ((values - values.mean()) ** 2).sum())

    def _recognised(self) -> Recognised | None:
        model, target = self._recipe.model, self._recipe.target
        if not isinstance(target, str):
            return None
        if isinstance(model, pm.Model):
            return recognise(model, target, self._stated)
        found = None
        for n in (120, 1201):
            try:
                built = model(n)
            # The simulated route reports a failing function properly.
            except Exception:
                return None
            each = recognise(built, target, self._stated) if isinstance(built, pm.Model) else None
            if each is None or each.observed_rows != n or (found and each.family != found.family):
                return None
            found = dataclasses.replace(each, observed_rows=0)
        return found

    @cached_property
    def _simulated(self) -> SimulatedSolver:
        return self._simulating(self._recipe.model)

    def _simulating(self, model: Any, live: Mapping[str, Any] | None = None, **options: Any) -> SimulatedSolver:
        heading = [] if self._bambi is None else bambi_lines(self._bambi)

        def build(recipe: Recipe) -> SimulatedSolver:
            setup = recipe.setup(*self._workers, live)
            describe = partial(described, recipe, setup.growth.axes, heading)
            solver = SimulatedSolver(setup, recipe.pilot_rows, describe)
            solver.check_that_it_simulates()
            return solver

        with contained():
            changed = replace(self._recipe.options, **options)
            return unless_obstructed(build, replace(self._recipe, model=model, options=changed))

    @contained()
    def _choosing(self, choose: Any) -> tuple[Self, Candidates]:
        candidates, model, others = Candidates.of(choose), self._recipe.model, self._covariates
        if not isinstance(model, pm.Model) or not self._simulated.setup.growth.proportional:
            raise ModelError(
                "choose needs a model that grows by rows, and not by groups, by time or as a function of n."
            )
        bambi = None if self._bambi is None else BambiModel(self._bambi, with_covariates=True)
        known = (
            bambi.predictors
            if bambi
            else [x.name.rpartition("::")[2] for x in model.data_vars]
            + [x for labels in model.coords.values() for x in labels or ()]
        )
        if unknown := [name for name in candidates.frame if name not in known]:
            raise ModelError(
                f"choose names {listed(unknown)}, but it can name only a pm.Data, or a column of a Bambi formula."
            )
        if bambi and others is None:
            others = bambi.own_covariates
        rows, labels = candidates.crossed({} if others is None else others)
        covariates = bambi.covariates(rows) if bambi else rows
        solver = self._simulating(bambi.model if bambi else model, covariates=covariates, arms=None, candidates=labels)
        return self._using(solver), candidates

    def __getstate__(self) -> bytes:
        """A model holds functions that plain pickle refuses. A copy has no executor, and compiles afresh."""
        return cloudpickle.dumps(vars(self) | {"_workers": (None, 1)})

    def __setstate__(self, state: bytes) -> None:
        with contained():
            vars(self).update(pickle.loads(state))

    def _verify(self, solution: Solution, datasets: int) -> Verification:
        solver = solution.solver if isinstance(solution.solver, SimulatedSolver) else self._simulated
        with solver.working():
            return verify(solver.setup, solution.method, solution.n, datasets)

    @contained()
    def _given(self, truth: Any = None, data: RealData | None = None) -> Solver:
        if self._bambi is not None and data and (hasattr(data.rows, "columns") or isinstance(data.rows, Mapping)):
            bambi = BambiModel(self._bambi, with_covariates=True)
            return self._simulating(bambi.model).given(None, replace(data, rows=bambi.data(data.rows)))
        if self._bambi is not None and truth is not None:
            truth = BambiModel(self._bambi, with_covariates=False).design_prior(truth)
        truth = with_free_variables(self._recipe.model, truth)
        if self._exact is None or self._only_exact:
            return super()._given(truth, data)
        try:
            solver = self._exact.given(stated(truth), data)
            solver.family.require_exact()
        except NoClosedForm:
            return self._simulated.given(truth, data)
        return solver

    def _prior_ess(self) -> float:
        if not isinstance(self._solver, SimulatedSolver):
            return super()._prior_ess()
        with self._solver.working():
            return prior_worth(self._solver, self._recipe)

    def _cells(self, grid: Grid) -> Iterator[Sequence[Solver | None]]:
        model, target = self._recipe.model, self._recipe.target
        is_function, is_reallocated = (
            not isinstance(model, pm.Model),
            self._solver is not (self._exact or self._simulated),
        )
        if is_reallocated or self._recipe.options.after_pilot or (is_function and len(size_names(model)) > 1):
            raise ModelError("sensitivity is for a new study with one size. Make a design for each prior instead.")
        if is_function:
            try:
                inspect.signature(model).bind(1, **grid.axes)
            except TypeError as error:
                raise ModelError(f"The model function does not take the grid's {list(grid.axes)}: {error}") from error
        live = {} if is_function else live_data(model, list(grid.axes))
        if self._exact and all(found := recognise_each(model, target, self._stated, grid)):
            yield [ExactSolver(each.family, self._exact.entropy, each.observed) for each in found if each]
        elif live:
            solver = self._simulating(model, live)
            yield from ([solver.using(solver.setup.set_hyperparameters(live, cell))] for cell in grid)
        else:
            yield from ([self._simulating(partial(model, **cell))] for cell in grid)
