"""Data sets that are subsamples of real data."""

from typing import Any

import numpy as np

from pymc_samplesize.advice import too_few_rows
from pymc_samplesize.data.batch import Batch, Tiles, tiled
from pymc_samplesize.data.frames import clean_column, columns_of
from pymc_samplesize.errors import ModelError
from pymc_samplesize.model.grow.by_rows import TemplateGrowth
from pymc_samplesize.model.grow.covariates import ColumnMap, given_data
from pymc_samplesize.model.grow.sized import Growth, SizedModel
from pymc_samplesize.model.read.frozen import resolve_name
from pymc_samplesize.model.read.parameters import Values
from pymc_samplesize.model.read.terms import LikelihoodTerm
from pymc_samplesize.simulation.setup import Setup
from pymc_samplesize.wording import listed


class Subsamples:
    """Draws rows without replacement. Observed variables that are held keep the model's own values."""

    def __init__(self, setup: Setup, data: Any) -> None:
        self._given, growth = (setup, data), setup.growth
        self._first = model = growth.first
        growing = [sized.term for sized in model.terms if sized.grows]
        names = [name for term in growing for name in term.visible]
        if any(len(getattr(sized.source, "kept", ())) > 1 for sized in model.terms if not sized.term.whole):
            raise ModelError("data= draws rows whatever their arm, so it cannot be combined with arms=.")
        if growth.local or any(term.whole for term in growing):
            raise ModelError(
                f"data= draws single rows, but {listed(names)} does not grow by independent rows. Use truth= with "
                "the values that the data suggest."
            )
        columns = columns_of(data, "data") if hasattr(data, "columns") or isinstance(data, dict) else {names[0]: data}
        by_name = {resolve_name(key, names): column for key, column in columns.items()}
        if absent := [name for name in names if name not in by_name]:
            raise ModelError(f"data has the columns {list(columns)}, and lacks the observed {listed(absent)}.")
        self._tables = []
        for sized in model.terms:
            term = sized.term
            if sized.grows:
                outcomes = [
                    np.resize(y, (len(by_name[names[0]]), *y.shape[1:]))
                    if each.is_latent
                    else _outcome(each.name, by_name[each.name], y)
                    for each, y in zip(term.observed, term.template_outcomes, strict=True)
                ]
                self._tables.append((_covariates(growth, term, columns, len(outcomes[0])), outcomes))
            else:
                self._tables.append((term.columns, term.template_outcomes))
        self._refuse_impossible_outcomes()

    def __reduce__(self) -> tuple:
        return Subsamples, self._given

    def __call__(self, model: SizedModel, theta: Values, rng: np.random.Generator) -> Batch:
        if model.functions is not self._first.functions:
            raise ModelError("data= needs a model whose priors and parameters are the same at every n.")
        size, picks = len(next(iter(theta.values()))), []
        for sized, (_, outcomes) in zip(model.terms, self._tables, strict=True):
            if sized.rows > len(outcomes[0]):
                raise too_few_rows(sized.rows, len(outcomes[0]))
            picks.append(np.array([rng.choice(len(outcomes[0]), sized.rows, replace=False) for _ in range(size)]))
        batch = self._batch(picks)
        seen = (tiled(s.source.seen(s.rows, np.arange(size), rng), s.term.tile, zero_padding=True) for s in model.terms)
        return Batch([Tiles(w, x.inputs, x.outcomes) for w, x in zip(seen, batch.terms, strict=True)], batch.index)

    def everything(self) -> Batch:
        return self._batch([np.arange(len(outcomes[0]))[None] for _, outcomes in self._tables])

    def _batch(self, picks: list[np.ndarray]) -> Batch:
        terms = []
        for sized, table, rows in zip(self._first.terms, self._tables, picks, strict=True):
            inputs, outcomes = ([tiled(x[rows], sized.term.tile) for x in arrays] for arrays in table)
            terms.append(
                Tiles(tiled(np.ones((1, rows.shape[1])), sized.term.tile, zero_padding=True), inputs, outcomes)
            )
        return Batch(terms, np.arange(len(picks[0])))

    def _refuse_impossible_outcomes(self) -> None:
        for sized, tiles in zip(self._first.terms, self.everything().terms, strict=True):
            term, possible = sized.term, np.zeros(tiles.weights.shape[1:], bool)
            for i in range(len(term.parameters.probes[term.parameters.names[0]])):
                theta = {name: np.repeat(x[[i]], tiles.count, axis=0) for name, x in term.parameters.probes.items()}
                possible |= (
                    term.log_likelihood(theta, [x[0] for x in tiles.inputs], [y[0] for y in tiles.outcomes]) > -np.inf
                )
            if not possible.all():
                value = tiles.outcomes[0][0][~possible][0]
                raise ModelError(f"data gives '{term.names[0]}' the value {value}, which the model cannot produce.")


def _outcome(name: str, column: Any, like: np.ndarray) -> np.ndarray:
    values = clean_column(name, column, like)
    if values.shape[1:] != like.shape[1:] or not values.size or not values.ndim:
        raise ModelError(f"data must give '{name}' rows of shape {like.shape[1:]}, not an array of {values.shape}.")
    return values


def _covariates(growth: Growth, term: LikelihoodTerm, columns: dict[str, Any], rows: int) -> list[np.ndarray]:
    """The data's own covariates, or the model's if the data have a value for each of its rows."""
    if all((column == column[:1]).all() for column in term.columns) and not _named_in(growth, columns):
        return [np.repeat(column[:1], rows, axis=0) for column in term.columns]
    if isinstance(growth, TemplateGrowth):
        if named := _named_in(growth, columns):
            values = given_data(growth.frozen, named)
            mapped = ColumnMap(term, growth.sources, [growth.frozen.data[name] for name in values])
            if mapped.given and (not mapped.kept or rows == term.template_rows):
                made = mapped(values, None, shuffle=False)
                if len(made[0]) == rows:
                    return made
        elif rows == term.template_rows:
            return term.columns
    raise ModelError(
        f"data does not give every covariate of '{term.names[0]}' for each of its {rows:,} rows. Hold the covariates "
        "in pm.Data and give columns with the same names, or pass a model built on all of these rows."
    )


def _named_in(growth: Growth, columns: dict[str, Any]) -> dict[str, Any]:
    names = list(growth.frozen.data) if isinstance(growth, TemplateGrowth) else []
    return {key: column for key, column in columns.items() if resolve_name(key, names)}
