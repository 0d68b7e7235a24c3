"""The design for any PyMC model."""

import dataclasses
import inspect
import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
import pymc as pm
import xarray as xr

from pymc_samplesize import arguments
from pymc_samplesize.conjugate.families.base import Family
from pymc_samplesize.criteria import Criterion
from pymc_samplesize.designs.base import BaseDesign
from pymc_samplesize.designs.describe import described
from pymc_samplesize.designs.exact import ExactSolver
from pymc_samplesize.designs.grid import Grid
from pymc_samplesize.designs.recipe import Recipe
from pymc_samplesize.designs.simulated import SimulatedSolver, contained
from pymc_samplesize.errors import ModelError
from pymc_samplesize.model.grow.choice import GrowthOptions, pilot_rows, size_names
from pymc_samplesize.model.read.from_bambi import BambiModel, is_bambi
from pymc_samplesize.model.read.frozen import FrozenModel, live_data
from pymc_samplesize.model.read.observed import refuse_other_data
from pymc_samplesize.model.read.recognise import Recognised, recognise, recognise_each
from pymc_samplesize.model.read.targets import TargetSpec
from pymc_samplesize.results.plan import Plan
from pymc_samplesize.search.solver import Request, Solver
from pymc_samplesize.simulation.datasets.custom import Simulator
from pymc_samplesize.simulation.execution.checkpoint import Checkpoint
from pymc_samplesize.simulation.execution.workers import RemoteExecutor

ENGINES = ("auto", "exact", "importance", "hmc", "pymc")


@dataclass(frozen=True)
class _AfterPilot:
    idata: xr.DataTree
    stated: Any


class Design(BaseDesign):
    """A planned study: the model that will be fitted, and what it should tell us.

    Parameters
    ----------
    model : pymc.Model, bambi.Model or callable
        The model, with pilot or placeholder rows, or a function from n, or from several sizes, to a
        ``pymc.Model``. It is never changed.
        Its observed values give only their shape and type, unless ``design_prior="posterior"``.
    target : str, list of str or callable
        A free variable or Deterministic, on its own scale; several of them; or a function from the model to
        an expression. Each element must meet the criterion on its own.
    coords : dict, optional
        Selects elements of the target, by dim and label.
    grow : str or list of str, optional
        What n counts: a dim; a free variable with one element for each group; a ``pm.Data`` of counts;
        ``"trials"``; or a list of observed variables, the others being held at their size. By default all
        observed variables grow by rows, in their present proportion, and n counts the first. A scalar
        Binomial grows by trials.
    covariates : data frame, dict or callable, optional
        Rows to reuse, or a function ``(n, rng)`` that returns new ones, by ``pm.Data`` name or Bambi column.
        By default the model's own rows are reused evenly.
    design_prior : dict, pymc.Model, xarray.DataTree or "posterior", optional
        Where true values come from. A dict gives numbers, or PyMC ``.dist()``, SciPy or PreliZ distributions,
        by name. ``"posterior"`` fits the model's own data. Variables left out keep the model's prior.
    censoring : float, tuple, dict or callable, optional
        The planned bounds of a ``pm.Censored`` outcome: one bound, ``(lower, upper)``, or a function
        ``(n, rng)`` that returns either, with one value for each row.
    simulator : callable, optional
        ``simulator(values, n, rng)`` returns the observed values, as an array or a dict by name. ``values``
        holds the true value of each free variable, and the rows of each ``pm.Data`` covariate.
    arms : str or sequence, optional
        Which arm each row is in: a ``pm.Data`` or Bambi column, or one label for each row. Arms can then have
        their own ``dropout`` and ``cost``. Separate observed variables, and a Binomial's elements, are arms already.
    dropout : float or dict, optional
        The chance that a row or a trial is lost, at random: overall, or by arm. n then counts those enrolled.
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

    def __init__(
        self,
        model: pm.Model | Callable[[int], pm.Model] | Any,
        target: TargetSpec,
        *,
        coords: Mapping[str, Any] | None = None,
        grow: str | Sequence[str] | None = None,
        covariates: Any = None,
        design_prior: Any = None,
        censoring: Any = None,
        simulator: Simulator | None = None,
        arms: Any = None,
        dropout: float | Mapping[Any, float] | None = None,
        engine: str = "auto",
        random_seed: arguments.Seed = None,
        progressbar: bool = True,
        executor: Any = None,
        batch_size: int = 256,
        checkpoint: str | os.PathLike | None = None,
    ) -> None:
        if engine not in ENGINES:
            raise ValueError(f"engine must be one of {ENGINES}, not {engine!r}.")
        self._notes: list[str] = []
        self._bambi = model if is_bambi(model) else None
        after_pilot = isinstance(design_prior, _AfterPilot)
        priors = [
            x for x in ([design_prior.idata, design_prior.stated] if after_pilot else [design_prior]) if x is not None
        ]
        if self._bambi is not None:
            bambi = BambiModel(model, with_covariates=covariates is not None)
            model, self._notes, grow, arms = bambi.model, [bambi.note], bambi.grow(grow), bambi.arms(arms, covariates)
            covariates, priors = bambi.covariates(covariates), list(map(bambi.design_prior, priors))
        if not isinstance(model, pm.Model) and not callable(model):
            raise TypeError(f"model must be a pm.Model, a bambi.Model or a function of n, not {model!r}.")
        if simulator is not None and not callable(simulator):
            raise TypeError(f"simulator must be a function (values, n, rng), not {simulator!r}.")
        if after_pilot:
            refuse_other_data(FrozenModel(model), design_prior.idata)
        folder, entropy = None if checkpoint is None else Checkpoint(checkpoint), arguments.entropy(random_seed)
        entropy = folder.seed(entropy) if folder and random_seed is None else entropy
        options = GrowthOptions(grow, covariates, censoring, arms, dropout, after_pilot)
        self._recipe = Recipe(
            model, target, coords, options, priors, simulator, "auto" if engine == "exact" else engine, entropy, folder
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
            after_pilot,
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

    def _simulating(self, model: Any, live: Mapping[str, Any] | None = None) -> SimulatedSolver:
        recipe = dataclasses.replace(self._recipe, model=model)
        with contained():
            setup = recipe.setup(*self._workers, live)
            rows = pilot_rows(setup.growth.first) if isinstance(model, pm.Model) and not recipe.priors else 0
            return SimulatedSolver(
                setup, rows, self._progressbar, partial(described, recipe, setup.growth.axes), live or {}
            )

    def _finished(self, plan: Plan) -> Plan:
        verify = {"verify": lambda n, count: self._simulated.verify(None, n, count)}
        return dataclasses.replace(plan, notes=(*plan.notes, *self._notes), makers=verify | dict(plan.makers))

    def _given(self, truth: Any) -> Solver:
        if self._bambi is not None and isinstance(truth, xr.DataTree):
            truth = BambiModel(self._bambi, with_covariates=False).design_prior(truth)
        if self._exact and not self._only_exact and isinstance(truth, Mapping):
            # A closed form may lack these true values, which simulation can still take.
            with suppress(ModelError):
                if not isinstance(truth, xr.DataTree):
                    (solver := self._exact.given(truth)).family.require_exact()
                    return solver
            return self._simulated.given(truth)
        return super()._given(truth)

    def _success_rate(
        self, sizes: list[int], goals: Sequence[Criterion], truth: Any, data: Any, datasets: int | None
    ) -> tuple[np.ndarray, np.ndarray]:
        solver = self._solver
        if self._bambi is not None and (hasattr(data, "columns") or isinstance(data, Mapping)):
            bambi = BambiModel(self._bambi, with_covariates=True)
            solver, data = self._simulating(bambi.model), bambi.data(data)
        elif self._bambi is not None and truth is not None:
            truth = BambiModel(self._bambi, with_covariates=False).design_prior(truth)
        try:
            return solver.success_rate(sizes, goals, truth, data, datasets)
        except ModelError:
            if solver is not self._exact or truth is None or self._only_exact:
                raise
        return self._simulated.success_rate(sizes, goals, truth, data, datasets)

    def _sensitivity(self, request: Request, grid: Grid, truth: Any, data: Any) -> list[Sequence[float]]:
        model, target = self._recipe.model, self._recipe.target
        is_reallocated = self._solver is not (self._exact or self._simulated)
        if (
            is_reallocated
            or self._recipe.options.after_pilot
            or (not isinstance(model, pm.Model) and len(size_names(model)) > 1)
        ):
            raise ModelError("sensitivity is for a new study with one size. Make a design for each prior instead.")
        if not isinstance(model, pm.Model):
            try:
                inspect.signature(model).bind(1, **grid.axes)
            except TypeError as error:
                raise ModelError(f"The model function does not take the grid's {list(grid.axes)}: {error}") from error
        live = live_data(model, list(grid.axes)) if isinstance(model, pm.Model) else {}
        if self._exact and all(found := recognise_each(model, target, self._stated, grid)):
            return self._exact.across([each.family for each in found if each], request, truth, data)
        if live:
            return self._simulating(model, live).sensitivity(request, grid, truth, data)
        return [self._simulating(partial(model, **cell)).cell(request, truth, data) for cell in grid]
