"""Grows a model from the rows that it holds: by more rows, or by more trials."""

import copy
import dataclasses
import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from pytensor.graph import Variable
from pytensor.graph.traversal import ancestors

from pymc_samplesize.data.arms import Dropout, arm_labels
from pymc_samplesize.data.candidates import refuse_many_rows
from pymc_samplesize.data.follow_up import Followed
from pymc_samplesize.data.generator import RowGenerator
from pymc_samplesize.data.table import RowTable
from pymc_samplesize.errors import ModelError, Obstacle, SizeRefused
from pymc_samplesize.model.graph.tools import among, is_array
from pymc_samplesize.model.grow.censoring import Censoring, follow_up_bounds, refuse_other_than_times
from pymc_samplesize.model.grow.covariates import ColumnMap, first_that_works, given_data
from pymc_samplesize.model.grow.growers import Counts, Held, Rows
from pymc_samplesize.model.grow.naming import are_same_people, labels_of_codes, labels_of_counts
from pymc_samplesize.model.grow.options import GrowthOptions, loss_in_words, roles_in_words
from pymc_samplesize.model.grow.sized import SizedModel, SizedTerm
from pymc_samplesize.model.read.frozen import FrozenModel, resolve_name
from pymc_samplesize.model.read.functions import ModelFunctions
from pymc_samplesize.model.read.observed import (
    as_one_row,
    linked,
    read_observed,
    refuse_bounds_from_outcomes,
    refuse_lagged_outcome,
    refuse_unexplained,
    trials_of,
)
from pymc_samplesize.model.read.outcome import Observed
from pymc_samplesize.model.read.parameters import Parameters
from pymc_samplesize.model.read.targets import Target
from pymc_samplesize.model.read.terms import LikelihoodTerm, RowsNotSeparable, row_term, whole_term
from pymc_samplesize.model.read.unseen import unseen_in_words
from pymc_samplesize.sizes import Ray, renamed
from pymc_samplesize.wording import listed

FUNCTION_FORM = "Give Design a function from n to the model instead, as in Design(lambda n: build(n), target)."


class RowsOrTrials(Obstacle):
    """n could count either."""


class TemplateGrowth:
    """See ``Growth``."""

    proportional = True
    local: Sequence[str] = ()
    fresh: Sequence[str] = ()
    rows_in_groups: str | None = None

    def __init__(
        self,
        frozen: FrozenModel,
        parameters: Parameters,
        target: Target,
        options: GrowthOptions,
        entropy: int,
    ) -> None:
        grow, covariates, censoring, arms, after_pilot = (
            options.grow,
            options.covariates,
            options.censoring,
            options.arms,
            options.after_pilot,
        )
        self.frozen, self._parameters, self._covariates, self._entropy = frozen, parameters, covariates, entropy
        self._fixed, self._unused = frozen.observed_named(options.fixed, "fixed"), list[str]()
        self.notes: list[str] = []
        self._censoring = None if censoring is None else Censoring(frozen, censoring)
        bounds = self._censoring.bounds if self._censoring else {}
        self._accrual = options.accrual
        self._follow_up = follow_up_bounds(frozen) if options.accrual else {}
        observed, self.sources = read_observed(frozen, bounds | self._follow_up)
        self._table: dict[str, np.ndarray] = {}
        first = 0
        if callable(covariates):
            first, self._table = first_that_works(
                lambda n: self._drawn(n, np.random.default_rng(0), self._unused), "covariates"
            )
        elif covariates is not None:
            self._table = given_data(frozen, covariates, self._unused)
        self._drawn_bounds = [bound for bound in bounds.values() if bound.name]
        self._given = [*(frozen.data[name] for name in self._table), *self._drawn_bounds]

        self.aliases: Mapping[str, str] = {}
        self._candidates = options.candidates
        self._labels = np.array(options.candidates) if options.candidates else self._arm_of_each_row(arms)
        self._growers = [self._grower(group, grow) for group in linked(observed)]
        growing = [grower for grower in self._growers if not isinstance(grower, Held)]
        if not growing:
            raise ModelError(f"grow={grow!r} reaches no observed variable. {self._choices()}")
        if isinstance(grow, list | tuple):
            growing.sort(key=lambda grower: self._named(grow)[0] not in grower.term.names)
        if arms is not None and all(grower.labels is None for grower in growing):
            raise ModelError(f"arms has {len(self._labels):,} labels, and no growing variable has as many rows.")  # type: ignore[arg-type]
        self.axes: Mapping[str, float] = {name: size for grower in growing for name, size in grower.axes.items()}
        self.counted, self.unit = tuple(growing[0].axes), "more " * after_pilot + growing[0].unit
        self.followers = self._followers(growing)
        kept = Dropout(renamed(options.dropout, self.aliases)).kept(list(self.axes))
        for grower in growing:
            grower.lose({name: kept[name] for name in grower.axes})
        held = [name for grower in self._growers if grower not in growing for name in grower.term.visible]
        # After a pilot, what does not grow has been observed already, and is part of the prior.
        refuse_unexplained([name for name in held if name in self._fixed or not after_pilot], self._fixed)
        self._growers = [x for x in self._growers if x in growing or set(x.term.names) & set(self._fixed)]
        # At a given rate of entry, a larger study also follows its subjects for longer.
        lengthens = options.accrual is not None and options.accrual.duration is None
        self.is_steady = not (callable(covariates) or self._drawn_bounds or lengthens)
        self.in_words = "; ".join([self._in_words(growing), *loss_in_words(options.dropout)])
        self._size = sum(growing[0].axes.values())
        self._ray: Ray | None = None
        self.functions = ModelFunctions(parameters, target, [grower.term for grower in self._growers])
        self._check_covariates_are_used()
        if unused := [name for name in dict.fromkeys(self._unused) if name not in frozen.model.named_vars]:
            self.notes.append(f"covariates has {listed(unused)}, which the model does not use.")
        self.first = self.at(max(1, round(self._size)) if self.is_steady else max(first, 120))

    def at(self, n: int) -> SizedModel:
        scales = dict.fromkeys(self.axes, n / self._size)
        if self._ray:
            scales = {name: size / self.axes[name] for name, size in self._ray.at(n).items()}
            scales = {name: scales[leader] for name, leader in self.followers.items()} | scales
        sized = [grower.at(scales) for grower in self._growers]
        sizes = {name: size for _, each in sized for name, size in each.items()}
        return SizedModel(n, self.functions, self._followed([term for term, _ in sized]), sizes)

    def _followed(self, terms: list[SizedTerm]) -> list[SizedTerm]:
        """With ``accrual``, each subject's censoring bound is their own follow-up."""
        if self._accrual is None:
            return terms
        bounds = self._follow_up.values()
        columns = {x: i for x in terms for i, (origin, _) in enumerate(x.term.origins) if origin in bounds and x.grows}
        if len(columns) < len(bounds):
            raise ModelError("accrual needs every censored variable to grow by rows. Name past ones in collected=.")
        repeats = [x.term for x in self._growers if set(getattr(x, "axes", ())) & set(self.followers)]
        subjects = sum(x.rows for x in columns if x.term not in repeats)
        return [
            replace(x, source=Followed(x.source, columns[x], self._accrual, subjects)) if x in columns else x
            for x in terms
        ]

    def _followers(self, growing: Sequence[Rows | Counts]) -> Mapping[str, str]:
        found: dict[str, str] = {}
        for first, second in itertools.combinations(growing, 2):
            is_as_large = type(first) is type(second) and list(first.axes.values()) == list(second.axes.values())
            if is_as_large and are_same_people(self.frozen, first.term, second.term, self.sources):
                found = {b: a for a, b in zip(first.axes, second.axes, strict=True) if a != b} | found
        return found

    def _in_words(self, growing: Sequence[Rows | Counts]) -> str:
        def rows_of(grower: Rows | Counts) -> str:
            if isinstance(grower, Counts):
                return f"the {grower.unit} are scaled up in their present shares"
            if not any(among(self._given, [self.sources[x]]) for x, _ in grower.term.origins) or not self._table:
                count = grower.term.template_rows
                of = f" of {listed(grower.term.visible)}" if len(growing) > 1 else ""
                return (
                    f"the model's one row{of} is repeated"
                    if count == 1
                    else f"the model's {count:,} rows{of} are reused"
                )
            if callable(self._covariates):
                return "the covariates function gives each study its rows"
            return f"the {len(next(iter(self._table.values()))):,} rows of covariates are reused"

        words = list(dict.fromkeys(map(rows_of, growing)))
        if self._accrual:
            words.append(str(self._accrual))
        if self._drawn_bounds:
            words.append("each study has its own censoring bounds")
        if linked_names := [listed(x.term.visible) for x in growing if len(x.term.visible) > 1]:
            words.append(f"{linked_names[0]} are simulated together")
        words += [f"each row has a new value of '{x.name}'" for x in self.frozen.collapsed.values()]
        words += unseen_in_words([each for x in growing for each in x.term.observed])
        return "; ".join(words + roles_in_words(self.frozen, self._fixed))

    def is_literal(self, n: int) -> bool:
        return True

    def literal(self) -> "TemplateGrowth":
        return self

    def along(self, ray: Ray) -> "TemplateGrowth":
        other = copy.copy(self)
        other._ray = ray
        other.first = other.at(ray.n)
        return other

    def _arm_of_each_row(self, arms: Any) -> np.ndarray | None:
        if not isinstance(arms, str):
            return None if arms is None else arm_labels(arms)
        data = self._table or {name: constant.data for name, constant in self.frozen.data.items()}
        if (name := resolve_name(arms, list(data))) is None:
            raise ModelError(f"arms={arms!r} is not among {list(data)}. Name a pm.Data, or give a label for each row.")
        labels = arm_labels(data[name], arms)
        if (names := labels_of_codes(self.frozen, self.frozen.data[name])) is None:
            return labels
        self.aliases = {key: x for code, x in enumerate(names) for key in (str(code), f"{arms}={code}")}
        return np.array(names)[data[name]]

    def _grower(self, group: list[Observed], grow: str | Sequence[str] | None) -> Rows | Counts | Held:
        model, first = self.frozen.model, group[0]
        trials = trials_of(first, asked_for=grow == "trials")
        if set(self._fixed) & {each.name for each in group} and not isinstance(grow, list | tuple):
            return Held(whole_term(self._parameters, group))
        if not (self._censoring or self._accrual):
            for each in group:
                refuse_bounds_from_outcomes(each)
        if isinstance(grow, str) and (name := resolve_name(grow, list(self.frozen.data))):
            return self._by_data(group, self.frozen.data[name])
        if isinstance(grow, str) and grow in model.dim_lengths:
            dims = [model.named_vars_to_dims.get(each.name) or () for each in group]
            if not any(grow in each for each in dims):
                return Held(whole_term(self._parameters, group))
            axis = next(each.index(grow) for each in dims if grow in each)
            return self._by_rows([dataclasses.replace(each, axis=axis) for each in group])
        if grow == "trials":
            by_trials = True
        elif grow is None:
            by_trials = trials is not None and not any(each.is_latent for each in group)
            if by_trials and first.batch_shape:
                self._refuse_rows_or_trials(first, trials)
        else:
            if not set(self._named(grow)) & {each.name for each in group}:
                return Held(whole_term(self._parameters, group))
            by_trials = trials is not None and not first.batch_shape
        if not by_trials:
            return self._by_rows([as_one_row(each) for each in group])
        term = whole_term(self._parameters, group, [] if trials is None else [trials])
        per = " in each row" if trials is not None and trials.data.size < np.prod(first.batch_shape) else ""
        return Held(term) if trials is None else self._counts(term, trials, {}, f"trials of {first.name}{per}")

    def _counts(
        self, term: LikelihoodTerm, counts: Variable, sources: Mapping[Variable, Variable], unit: str
    ) -> Counts:
        labels = self._labels
        if labels is None and (labels := labels_of_counts(self.frozen, term.observed[0])) is not None:
            self.aliases = {**self.aliases, **{f"{term.names[0]}[{i}]": x for i, x in enumerate(labels.tolist())}}
        return Counts(term, counts, sources, unit, labels)

    def _named(self, grow: str | Sequence[str]) -> list[str]:
        observed = [rv.name for rv in self.frozen.observed]
        wanted = grow if isinstance(grow, list | tuple) else [grow]
        names = [resolve_name(each, observed) for each in wanted]
        if not names or None in names:
            raise ModelError(f"grow={grow!r} is not something that can grow. {self._choices()}")
        return [name for name in names if name]

    def _choices(self) -> str:
        model = self.frozen.model
        return (
            f"Name a dim {list(model.dim_lengths)}, a pm.Data of counts {list(self.frozen.data)}, or a list of "
            f"observed variables {[rv.name for rv in self.frozen.observed]}."
        )

    def _refuse_rows_or_trials(self, observed: Observed, trials: Variable) -> None:
        holders = among(self.frozen.data.values(), [self.sources[trials]])
        grow = holders[0].name if holders else "trials"
        raise RowsOrTrials(
            f"'{observed.name}' has {observed.batch_shape[0]} rows of counts, so n could mean its trials or its rows. "
            f'For more trials in the same rows, pass\n    grow="{grow}"\n'
            f'For more rows with as many trials each, pass\n    grow=["{observed.name}"]',
            grow=grow,
        )

    def _by_data(self, group: list[Observed], counts: Variable) -> Counts | Held:
        opened = [constant for constant, source in self.sources.items() if among([counts], [source])]
        term = whole_term(self._parameters, group, opened)
        if not term.inputs:
            return Held(term)
        kind = "trials" if trials_of(group[0], asked_for=True) is not None else "units"
        return self._counts(term, counts, self.sources, f"{kind} in {counts.name}")

    def _by_rows(self, group: list[Observed]) -> Rows:
        known = [constant for constant, source in self.sources.items() if among(self._given, [source])]
        try:
            term = row_term(self._parameters, group, [*known, *self._follow_up.values()])
        except RowsNotSeparable as error:
            raise RowsNotSeparable(f"{error} {FUNCTION_FORM}") from error
        refuse_lagged_outcome(term, FUNCTION_FORM)
        if self._accrual and term.censored:
            refuse_other_than_times(term)
        source = self._source(term, known)
        return Rows(term, source, self._named_rows(term), self._labels)

    def _named_rows(self, term: LikelihoodTerm) -> dict[str, np.ndarray] | None:
        behind = ancestors([self.sources[constant] for constant, _ in term.origins])
        leaves = [x for x in behind if is_array(x) and term.template_rows in x.data.shape]
        varying = [x for x in leaves if x in self._given or len(np.unique(x.data)) > 1]
        rows = self._table or {name: constant.data for name, constant in self.frozen.data.items()}
        if callable(self._covariates) or any(x.name not in rows or x not in self.frozen.data.values() for x in varying):
            return None
        return {x.name: rows[x.name] for x in varying}

    def _source(self, term: LikelihoodTerm, known: list[Variable]) -> RowTable | RowGenerator:
        if not any(constant in known for constant, _ in term.origins):
            return RowTable(term.columns, term.template_rows)
        columns = ColumnMap(term, self.sources, self._given)
        if self._table and columns.kept:
            kept = ", ".join(leaf.name or "a constant array" for leaf in columns.kept)
            if self._unused and (named := [leaf.name for leaf in columns.kept if leaf.name]):
                raise ModelError(
                    f"covariates has {listed(self._unused)}, which the model does not use, and lacks {listed(named)}, "
                    "which it does. Rename the columns, or drop the unused ones to keep the model's own rows for the "
                    "rest."
                )
            self.notes.append(
                f"{'choose' if self._candidates else 'covariates'} does not give {kept}, so the model's own rows "
                f"are reused there."
            )
        if callable(self._covariates) or self._drawn_bounds:
            draw = self._row_drawer()
            return RowGenerator(lambda n, rng: columns(draw(n, rng), rng, shuffle=bool(self._table)), self._entropy)
        if self._candidates and columns.kept:
            # Each candidate meets every row of the other covariates.
            count = len(next(iter(self._table.values()))) * term.template_rows
            refuse_many_rows(count)
            self._labels = np.array(self._candidates).repeat(term.template_rows)
            crossed = {name: x.repeat(term.template_rows, axis=0) for name, x in self._table.items()}
            return RowTable(columns(crossed, None, shuffle=False), count)
        made = columns(self._table, None, shuffle=len(next(iter(self._table.values()))) != term.template_rows)
        return RowTable(made, len(made[0]))

    def _drawn(self, n: int, rng: np.random.Generator, unused: list[str] | None = None) -> dict[str, np.ndarray]:
        values = given_data(self.frozen, self._covariates(n, rng), unused)
        if (found := len(next(iter(values.values())))) != n:
            raise SizeRefused(
                f"The covariates function was asked for {n:,} rows, and gave {found:,}. If it needs whole blocks, "
                "pass their size to sample_size as multiple_of."
            )
        return values

    def _row_drawer(self) -> Callable[[int, np.random.Generator], dict[str, np.ndarray]]:
        table = RowTable(list(self._table.values()), len(next(iter(self._table.values()), [0])))

        def draw(n: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
            if callable(self._covariates):
                values = self._drawn(n, rng)
            else:
                values = {name: x[0] for name, x in zip(self._table, table.rows(n, np.zeros(1, int), rng), strict=True)}
            return values | (self._censoring.draw(n, rng) if self._censoring else {})

        return draw

    def _check_covariates_are_used(self) -> None:
        by_row = [self.sources[x] for term in self.functions.terms if not term.whole for x, _ in term.origins]
        outcomes = [self.frozen.value_of(rv) for rv in self.frozen.observed]
        used = among(self._given, by_row)
        if unused := [x.name for x in self._given if x not in used and not (used and among([x], outcomes))]:
            raise ModelError(
                f"{listed(unused)} would have no effect: no growing observed variable has one value of it in "
                "each row. Give only covariates that vary by row, and set other data in the model itself."
            )
