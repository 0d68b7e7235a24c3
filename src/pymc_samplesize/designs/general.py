"""The design for any PyMC model."""

import dataclasses
import inspect
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr

from pymc_samplesize import arguments
from pymc_samplesize.criteria import Criterion
from pymc_samplesize.designs.base import BaseDesign
from pymc_samplesize.designs.closed_form import closed_form_design
from pymc_samplesize.designs.grid import Grid
from pymc_samplesize.designs.simulated import SimulatedDesign, contained
from pymc_samplesize.engines.toolbox import Toolbox
from pymc_samplesize.errors import ModelError
from pymc_samplesize.model.from_bambi import BambiModel, is_bambi
from pymc_samplesize.model.frozen import live_data
from pymc_samplesize.model.growth import as_observed, growth_of, pilot_rows
from pymc_samplesize.model.recognise import Recognised, recognise, recognise_each
from pymc_samplesize.model.targets import TargetSpec
from pymc_samplesize.results.asymptotics import Limit
from pymc_samplesize.results.coverage import Coverage
from pymc_samplesize.results.plan import Plan
from pymc_samplesize.simulation.custom import Simulator, simulate_with
from pymc_samplesize.simulation.datasets import observed_data
from pymc_samplesize.simulation.pilot import posterior_of
from pymc_samplesize.simulation.setup import Setup

ENGINES = ("auto", "exact", "importance", "hmc", "pymc")


class Design(BaseDesign):
    """A planned study: the model that will be fitted, and what it should tell us.

    Parameters
    ----------
    model : pymc.Model, bambi.Model or callable
        The model, with pilot or placeholder rows, or a function from n to a ``pymc.Model``. It is never
        changed. Its observed values give only their shape and type, unless ``design_prior="posterior"``.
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
    engine : {"auto", "exact", "importance", "hmc", "pymc"}
        Where fits start. Those that fail their checks still go on to a stronger engine.
    random_seed : int or numpy.random.Generator, optional
        The same seed gives the same plan.
    progressbar : bool
        Show a progress bar during long work.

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
        engine: str = "auto",
        random_seed: arguments.Seed = None,
        progressbar: bool = True,
    ) -> None:
        if engine not in ENGINES:
            raise ValueError(f"engine must be one of {ENGINES}, not {engine!r}.")
        self._notes: list[str] = []
        self._bambi = model if is_bambi(model) else None
        if self._bambi is not None:
            bambi = BambiModel(model, with_covariates=covariates is not None)
            model, self._notes, grow = bambi.model, [bambi.note], bambi.grow(grow)
            covariates, design_prior = bambi.covariates(covariates), bambi.design_prior(design_prior)
        if not isinstance(model, pm.Model) and not callable(model):
            raise TypeError(f"model must be a pm.Model, a bambi.Model or a function of n, not {model!r}.")
        if simulator is not None and not callable(simulator):
            raise TypeError(f"simulator must be a function (values, n, rng), not {simulator!r}.")
        self._model, self._target, self._coords = model, target, coords
        self._options = {"grow": grow, "covariates": covariates, "censoring": censoring}
        self._design_prior, self._simulator, self._engine = design_prior, simulator, engine
        self._entropy, self._progressbar = arguments.entropy(random_seed), progressbar
        is_plain = all(x is None for x in (coords, simulator, *self._options.values()))
        found = self._recognised() if is_plain and engine in ("auto", "exact") else None
        self._exact = closed_form_design(found, self._entropy) if found else None
        self._design = self._exact or self._simulated
        if engine == "exact" and not found:
            raise ModelError('This model and design prior have no closed form here. Use engine="auto".')

    def _recognised(self) -> Recognised | None:
        target = self._target
        if not isinstance(target, str):
            return None
        if isinstance(self._model, pm.Model):
            return recognise(self._model, target, self._design_prior)
        found = None
        for n in (120, 1201):
            try:
                model = self._model(n)
            # The simulated route reports a failing function properly.
            except Exception:
                return None
            each = recognise(model, target, self._design_prior) if isinstance(model, pm.Model) else None
            if each is None or each.observed_rows != n or (found and each.family != found.family):
                return None
            found = dataclasses.replace(each, observed_rows=0)
        return found

    @cached_property
    def _simulated(self) -> SimulatedDesign:
        return self._simulating(self._model)

    def _simulating(self, model: Any, live: Mapping[str, Any] | None = None) -> SimulatedDesign:
        prior = self._design_prior
        with contained():
            growth = growth_of(model, self._target, self._coords, live=live, **self._options)
            engine = "auto" if self._engine == "exact" else self._engine
            simulator = partial(simulate_with, self._simulator) if self._simulator else None
            setup = Setup(growth, [] if prior is None else [prior], simulator, engine, self._entropy)
            if isinstance(prior, str) and prior == "posterior":
                setup.prior_specs = [self._own_posterior(setup)]
            rows = pilot_rows(growth.first) if isinstance(model, pm.Model) and prior is None else 0
            return SimulatedDesign(setup, rows, self._progressbar, live or {})

    def _own_posterior(self, setup: Setup) -> xr.Dataset:
        if not isinstance(self._model, pm.Model):
            raise ModelError(
                'design_prior="posterior" needs a model that holds the pilot\'s data, not a function of n. Fit '
                "the pilot with pm.sample, and pass the result as design_prior."
            )
        if all(x is None for x in self._options.values()) and pilot_rows(layout := setup.growth.first):
            toolbox = setup.toolbox(layout)
        else:
            layout = as_observed(self._model, self._target, self._coords)
            toolbox = Toolbox(layout.reading)
        outcomes = np.concatenate([y.ravel() for s in layout.parts for y in s.part.template_outcomes])
        if len(outcomes) > 3 and np.ptp(outcomes) == 0 and not any(s.part.is_count for s in layout.parts):
            raise ModelError('design_prior="posterior" needs real data, but the observed values are all the same.')
        return posterior_of(observed_data(layout), toolbox, setup.rng(9))

    def _sample_size(self, criterion: Criterion, rtol: float, max_n: int) -> Plan:
        plan = self._design._sample_size(criterion, rtol, max_n)
        plan = dataclasses.replace(plan, notes=(*plan.notes, *self._notes))
        if self._exact:
            return dataclasses.replace(plan, verifier=lambda n, count: self._simulated.verify(None, n, count))
        return plan

    def _coverage(
        self, n: int, extra: Sequence[Mapping[str, Any]], prob: float, looks: int, datasets: int, required: float
    ) -> Coverage:
        return self._design._coverage(n, extra, prob, looks, datasets, required)

    def _limit(self) -> Limit:
        return self._design._limit()

    def _success_rate(
        self, sizes: list[int], goals: Sequence[Criterion], truth: Any, data: Any, datasets: int | None
    ) -> tuple[np.ndarray, np.ndarray]:
        design: BaseDesign = self._design
        if self._bambi is not None and (hasattr(data, "columns") or isinstance(data, Mapping)):
            bambi = BambiModel(self._bambi, with_covariates=True)
            design, data = self._simulating(bambi.model), bambi.data(data)
        elif self._bambi is not None and truth is not None:
            truth = BambiModel(self._bambi, with_covariates=False).design_prior(truth)
        try:
            return design._success_rate(sizes, goals, truth, data, datasets)
        except ModelError:
            # A closed form may lack these true values, which simulation can still take.
            if design is not self._exact or truth is None or self._engine == "exact":
                raise
        return self._simulated._success_rate(sizes, goals, truth, data, datasets)

    def _sensitivity(
        self, criterion: Criterion, grid: Grid, truth: Any, data: Any, rtol: float, max_n: int
    ) -> list[Sequence[float]]:
        model = self._model
        if not isinstance(model, pm.Model):
            try:
                inspect.signature(model).bind(1, **grid.axes)
            except TypeError as error:
                raise ModelError(f"The model function does not take the grid's {list(grid.axes)}: {error}") from error
        live = live_data(model, list(grid.axes)) if isinstance(model, pm.Model) else {}
        if self._exact and all(found := recognise_each(model, self._target, self._design_prior, grid)):
            return self._exact.across([each.family for each in found if each], criterion, truth, data, max_n)
        if live:
            return self._simulating(model, live)._sensitivity(criterion, grid, truth, data, rtol, max_n)
        return [self._simulating(partial(model, **cell)).cell(criterion, truth, data, rtol, max_n) for cell in grid]

    def _precision(self, sizes: list[int], datasets: int | None) -> xr.Dataset:
        return self._design._precision(sizes, datasets)

    def _simulate(self, n: int, datasets: int, truth: Mapping[str, Any]) -> xr.DataTree:
        return self._design._simulate(n, datasets, truth)
