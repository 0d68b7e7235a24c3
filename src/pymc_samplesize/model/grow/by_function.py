"""Grows a model by calling a function of n."""

import copy
import dataclasses
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cache, lru_cache, partial
from types import MappingProxyType
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
from pytensor.graph.traversal import ancestors

from pymc_samplesize import tuning
from pymc_samplesize.data.arms import Dropout, in_arms
from pymc_samplesize.data.attrition import Leaving
from pymc_samplesize.data.row_sampling import CountedRows
from pymc_samplesize.data.table import RowTable
from pymc_samplesize.errors import ModelError, SizeRefused, reraise_if_ours
from pymc_samplesize.model.grow.growers import size_of
from pymc_samplesize.model.grow.options import loss_in_words, roles_in_words
from pymc_samplesize.model.grow.sized import SizedModel, SizedTerm
from pymc_samplesize.model.read.collapsed import collapsible
from pymc_samplesize.model.read.frozen import FrozenModel
from pymc_samplesize.model.read.functions import ModelFunctions
from pymc_samplesize.model.read.observed import (
    check_model,
    linked,
    read_observed,
    refuse_bounds_from_outcomes,
    refuse_lagged_outcome,
    refuse_unexplained,
    trials_of,
)
from pymc_samplesize.model.read.outcome import Observed
from pymc_samplesize.model.read.parameters import Parameters
from pymc_samplesize.model.read.targets import Target, TargetSpec, kept_variables
from pymc_samplesize.model.read.terms import TILE, LikelihoodTerm, RowsNotSeparable, row_term, whole_term
from pymc_samplesize.model.read.unseen import NotSummable, summable, unseen_in_words
from pymc_samplesize.sizes import Point, Ray

_MOST_COUPLED_ROWS = 20_000


class FunctionGrowth:
    """See ``Growth``.

    Parameters
    ----------
    build : callable
        From sizes by axis to the model.
    ray : Ray
        How those sizes follow from n.
    arms : callable, optional
        From the sizes and the frozen model to each row's arm.
    visits : callable, optional
        From the sizes to each row's subject and visit. ``dropout`` is then the chance of leaving before each.
    subjects : str
        What those subjects are called.
    collected : dict
        The rows of each observed variable that a pilot has already given.
    in_hand, fixed : sequence of str
        ``Design``'s ``collected`` and ``fixed``. The second is None where nothing can fail to grow unnoticed.
    kept : sequence of str
        Variables that are given true values, and so must not be summed out.
    """

    proportional = is_steady = False
    followers: Mapping[str, str] = MappingProxyType({})
    aliases: Mapping[str, str] = MappingProxyType({})

    def __init__(
        self,
        build: Callable[[Point], pm.Model],
        ray: Ray,
        target: TargetSpec,
        coords: Mapping[str, Any] | None,
        *,
        unit: str = "",
        local: Sequence[str] = (),
        named_like: Target | None = None,
        arms: Callable[[Point, FrozenModel], np.ndarray] | None = None,
        dropout: Any = None,
        visits: Callable[[Point], tuple[np.ndarray, np.ndarray]] | None = None,
        subjects: str = "",
        collected: Mapping[str, int] | None = None,
        as_observed: bool = False,
        in_hand: Sequence[str] = (),
        fixed: Sequence[str] | None = None,
        kept: Sequence[str] = (),
    ) -> None:
        self._build, self._target, self._coords, self._unit = build, target, coords, unit
        self._named_like, self._as_observed, self._collected = named_like, as_observed, collected or {}
        self._arms, self._dropout, self._visits = arms, Dropout(dropout), visits
        self._subjects, self._kept, self._can_sum = subjects, kept, True
        self._known_functions: list[ModelFunctions] = []
        self._models, self._has_settled = lru_cache(maxsize=12)(self._read), cache(self._settles)
        self.notes: list[str] = []
        self.local, self.fresh = local, () if collected else local
        self.axes: Mapping[str, float] = dict(ray.point)
        self.rows_in_groups: str | None = None
        self._in_hand, self._largest = in_hand, tuning.LARGEST_BUILT
        self.in_words = "; ".join(["the model function builds each study", *loss_in_words(dropout)])
        self._follow(ray)
        self.in_words = "; ".join(
            [self.in_words, *unseen_in_words([x for s in self.first.terms for x in s.term.observed])]
        )
        if fixed is not None:
            self._check_roles(self._frozen.observed_named(fixed, "fixed"))

    def _check_roles(self, fixed: Sequence[str]) -> None:
        first, frozen = self.first, self._frozen
        if len(first.terms) > 1 or fixed:
            later = self._built(2 * first.n).terms
            held = [name for a, b in zip(first.terms, later, strict=False) if _is_same(a, b) for name in a.term.visible]
            refuse_unexplained(held, fixed)
        self.in_words = "; ".join([self.in_words, *roles_in_words(frozen, fixed)])

    def literal(self) -> "FunctionGrowth":
        other = copy.copy(self)
        other._largest = tuning.MOST_BUILT
        return other

    def is_literal(self, n: int) -> bool:
        return (
            n <= self._largest
            or all(sized.term.whole for sized in self.first.terms)
            or not self._has_settled(self._largest)
        )

    def _settles(self, size: int) -> bool:
        half, largest = self._built(_in_blocks(size // 2)), self._built(_in_blocks(size))
        return half.functions is largest.functions and all(map(_settled, half.terms, largest.terms))

    def _follow(self, ray: Ray) -> None:
        self._ray, self.counted = ray, ray.counted
        self.first = self._built(ray.n)
        name, size = next(iter(self.first.sizes.items()))
        kind = "rows" if trials_of(self.first.terms[0].term.observed[0]) is None else "trials"
        own = f"{kind} of {name}" if size == ray.n else "as the model function counts"
        self.unit = self._unit or (own if len(ray.point) == 1 else f"for {' and for '.join(ray.counted)}")

    def along(self, ray: Ray) -> "FunctionGrowth":
        other = copy.copy(self)
        other._follow(ray)
        return other

    def _built(self, n: int) -> SizedModel:
        point = self._ray.at(n)
        groups = point if self.local and len(self._ray.growing) > 1 else {}
        return dataclasses.replace(self._models(tuple(point.items())), n=n, groups=groups)

    def at(self, n: int) -> SizedModel:
        self._refuse_if_too_large(n)
        if self.is_literal(n):
            if n > tuning.MOST_BUILT and not all(sized.term.whole for sized in self.first.terms):
                raise SizeRefused(
                    f"The model function's covariates or priors keep changing with n, and a study of n = {n:,} is too "
                    f"large to build. The limit is {tuning.MOST_BUILT:,}."
                )
            return self._built(n)
        half, largest = self._built(_in_blocks(self._largest // 2)), self._built(_in_blocks(self._largest))
        pairs = list(zip(half.terms, largest.terms, strict=True))
        scales = [n / largest.n if large.rows > small.rows else 1 for small, large in pairs]
        terms = [
            SizedTerm(sized.term, sized.source, round(sized.rows * scale))
            for sized, scale in zip(largest.terms, scales, strict=True)
        ]
        grown = {name: sized.rows for sized in terms if not sized.term.whole for name in sized.term.visible}
        return SizedModel(n, largest.functions, terms, {**largest.sizes, **grown})

    def _refuse_if_too_large(self, n: int) -> None:
        """Judge from a small model, as building a large one could exhaust the memory."""
        if n <= 10 * self.first.n:
            return
        small, large = self.first, self._built(2 * self.first.n)

        def at_n(measure: Callable[[SizedModel], int]) -> float:
            """Crossed factors that grow together multiply their rows."""
            power = len(small.groups) if measure(large) > 2.5 * measure(small) and small.groups else 1
            return measure(small) + (measure(large) - measure(small)) * ((n / small.n) ** power - 1) / (2**power - 1)

        parameters = at_n(lambda model: model.functions.parameters.size)
        refuse_too_many(parameters, f"At n = {n:,} the model would have")
        has_groups = parameters > small.functions.parameters.size
        most = _MOST_COUPLED_ROWS if _has_dense_algebra(small) else tuning.MOST_GROUPED_ROWS
        if at_n(partial(_coupled_values, has_groups=has_groups)) > most:
            raise SizeRefused(f"At n = {n:,} the model would have more than {most:,} dependent rows.")
        if has_groups and at_n(lambda model: sum(model.sizes.values())) > tuning.MOST_GROUPED_ROWS:
            raise SizeRefused(f"At n = {n:,} the groups would have more than {tuning.MOST_GROUPED_ROWS:,} rows in all.")

    def _terms(self, model: pm.Model) -> tuple[FrozenModel, Parameters, list[LikelihoodTerm]]:
        kept = kept_variables(model, self._target, [*self._kept, *self._in_hand])
        summed = summable(model, kept) if self._can_sum else []
        summed += collapsible(model, kept) if self._as_observed else []
        frozen = FrozenModel(model, collected=self._in_hand, summed=summed)
        check_model(frozen)
        parameters = Parameters(frozen)
        observed, _ = read_observed(frozen, as_written=self._as_observed)
        for each in () if self._as_observed else observed:
            refuse_bounds_from_outcomes(each)
        proven = [term for functions in self._known_functions for term in functions.terms if not term.whole]
        try:
            return frozen, parameters, [_term(parameters, group, proven) for group in linked(observed)]
        except NotSummable:
            if not summed:
                raise
        self._can_sum = False
        return self._terms(model)

    def _read(self, point: tuple[tuple[str, int], ...]) -> SizedModel:
        try:
            model = self._build(dict(point))
        except ModelError:
            raise
        except Exception as error:
            reraise_if_ours(error)
            where = ", ".join(f"{name} = {size}" for name, size in point)
            raise SizeRefused(f"The model function failed at {where}: {error!r}") from error
        if not isinstance(model, pm.Model):
            raise TypeError(f"The model function must return a pm.Model, not {type(model).__name__}.")
        frozen, parameters, terms = self._terms(model)
        self._frozen, observed = frozen, [each for term in terms for each in term.observed if not each.is_latent]
        functions = ModelFunctions(parameters, Target(frozen, parameters, self._target, self._coords), terms)
        if self._named_like:
            functions.target.labels, functions.target.name = self._named_like.labels, self._named_like.name
        if self._known_functions and functions.target.labels != self._known_functions[0].target.labels:
            raise ModelError("The target's elements change with n. Select some with coords=.")
        if (known := next((each for each in self._known_functions if each.same_as(functions)), None)) is None:
            self._known_functions[:] = [*self._known_functions[:1], *self._known_functions[1:][-6:], functions]
        functions = known or functions
        labels = self._arms(dict(point), frozen) if self._arms else None
        by_term = [labels if labels is not None and len(labels) == new.template_rows else None for new in terms]
        if labels is not None and all(each is None for each in by_term):
            raise ModelError(f"arms has {len(labels):,} labels, and no observed variable has as many rows.")
        axes = [
            new.names[:1] if x is None else list(dict.fromkeys(x.tolist()))
            for new, x in zip(terms, by_term, strict=True)
        ]
        kept = self._dropout.kept([name for names in axes for name in names])
        sized, visits = [], self._visits(dict(point)) if self._visits else None
        for term, new, arms, names in zip(functions.terms, terms, by_term, axes, strict=True):
            table = RowTable(new.columns, new.template_rows)
            if visits and len(visits[0]) not in (len(each.values) for each in new.observed):
                sized.append(SizedTerm(term, table, new.template_rows))
                continue
            if term.whole and min(kept[name] for name in names) < 1:
                raise ModelError(
                    f"dropout needs independent rows, which '{term.names[0]}' does not have here. For trials, give "
                    "Design the model itself and not a function."
                )
            source = in_arms(table, arms, {name: kept[name] for name in names})
            if visits and not term.whole:
                arms = np.full(new.template_rows, names[0]) if arms is None else arms
                staying = pd.Series(kept)[arms].to_numpy()
                source = Leaving(
                    table,
                    visits[0],
                    arms if len(names) > 1 else np.full(len(arms), self._subjects),
                    staying ** visits[1],
                )
            sized.append(SizedTerm(term, source, new.template_rows))
        return SizedModel(
            0, functions, sized, {each.name: size_of(each) - self._collected.get(each.name, 0) for each in observed}
        )


def refuse_too_many(parameters: float, subject: str) -> None:
    if parameters > tuning.MOST_PARAMETERS:
        raise SizeRefused(
            f"{subject} about {parameters:,.0f} parameters and latent values, and the limit is "
            f"{tuning.MOST_PARAMETERS:,}."
        )


def _term(parameters: Parameters, group: list[Observed], proven: Sequence[LikelihoodTerm]) -> LikelihoodTerm:
    trials = [x for each in group if (x := trials_of(each)) is not None]
    is_aggregated = trials and group[0].values.size <= TILE
    term = None
    with suppress(RowsNotSeparable):
        term = None if is_aggregated else row_term(parameters, group, proven=proven)
    if term:
        refuse_lagged_outcome(term)
    return term or whole_term(parameters, group, trials)


def _in_blocks(n: int) -> int:
    """A size that most functions with blocks or arms can take."""
    return n - n % 5040


def _is_same(first: SizedTerm, second: SizedTerm) -> bool:
    if first.term.whole:
        return second.term.whole and first.term.same_as(second.term)
    return first.rows == second.rows and all(map(np.array_equal, _columns(first), _columns(second)))


def _columns(sized: SizedTerm) -> list[np.ndarray]:
    return [x[0] for x in sized.source.rows(sized.rows, np.zeros(1, int), np.random.default_rng(0))]


def _has_dense_algebra(model: SizedModel) -> bool:
    """Whether a whole term holds a matrix of rows by rows, as a Gaussian process does."""
    whole = [sized.term for sized in model.terms if sized.term.whole]
    return any(
        sum(2 * (length or 0) >= term.values_per_row for length in getattr(x.type, "shape", ())) > 1
        for term in whole
        for x in ancestors([term.written])
    )


def _coupled_values(model: SizedModel, has_groups: bool) -> int:
    """Rows that each have latent values of their own cannot be cut into tiles, but are still independent."""
    whole = [x for sized in model.terms if sized.term.whole for x in sized.term.observed]
    return sum(x.values.size for x in whole if not (has_groups and x.batch_shape))


def _settled(small: SizedTerm, large: SizedTerm) -> bool:
    """Whether the covariates have the same means and spreads at both sizes, and no level so rare that luck matters."""
    for a, b in zip(_columns(small), _columns(large), strict=True):
        a, b = (np.nan_to_num(x.astype(float), posinf=0, neginf=0) for x in (a, b))
        change = abs(a.mean(0) - b.mean(0)) + abs(a.std(0) - b.std(0))
        if (change > 0.02 * b.std(0)).any() or CountedRows.of([b], len(b)).rarity.min() < 5000:
            return False
    return True
