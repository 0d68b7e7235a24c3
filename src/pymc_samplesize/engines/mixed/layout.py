"""All that follows from a mixed model and its covariates, whatever the outcomes and the hyperparameters."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy import sparse

from pymc_samplesize.data.batch import Tiles, tiled
from pymc_samplesize.data.row_sampling import as_matrix, row_codes
from pymc_samplesize.engines.compiled import GraphStore
from pymc_samplesize.engines.mixed.elimination import Pattern
from pymc_samplesize.engines.mixed.kernels import HyperKernel, RowKernel
from pymc_samplesize.engines.mixed.predictors import Matrix, Predictors, stacked_factors
from pymc_samplesize.model.graph.polynomial import Polynomial, distinct_rows
from pymc_samplesize.model.read.mixed import MixedModel, Rows


@dataclass
class Terms:
    """Terms of the log density. Each is a coefficient, times a monomial in the atoms, times two unknowns."""

    factors: np.ndarray
    from_rows: Matrix | None = None
    first: np.ndarray = field(init=False)
    second: np.ndarray = field(init=False)
    monomial: np.ndarray = field(init=False)
    to_slots: sparse.csr_array = field(init=False)


class RowLayout:
    """Rows with the same covariates share their predictors. Arrays are (rows, lanes).

    ``terms`` holds the products of predictors that make up the rows' log density, if Normal, or else its expansion.
    """

    def __init__(self, model: MixedModel, rows: Rows, tiles: Tiles | None, used: int, store: GraphStore) -> None:
        self.rows, self.count = rows, rows.count
        self.kernel = None if rows.logp is None else store.made(RowKernel, rows.arguments, [rows.logp])
        covariates: list[list[np.ndarray]] = [[]]
        which = np.arange(rows.count)
        if tiles:
            tile = tiles.weights.shape[2]
            self.each = rows.count // tile
            columns = [x[0, :used] for x in tiles.by_row[1 : 1 + len(tiles.inputs)]]
            _, firsts, codes = np.unique(row_codes(as_matrix(columns, used)), return_index=True, return_inverse=True)
            if 2 * len(firsts) > used:
                firsts = codes = np.arange(used)
            cut = [tiled(x[None, firsts], tile)[0] for x in columns]
            covariates = [[x[i] for x in cut] for i in range(-(-len(firsts) // tile))]
            which, self.count = (codes[:, None] * self.each + np.arange(self.each)).ravel(), used * self.each
        distinct, polynomials = int(which.max()) + 1, []
        for x in rows.predictors:
            given = (dict(zip(rows.covariates, each, strict=True)) for each in covariates)
            whole = Polynomial.end_to_end([model.expansion(x, rows.kinds, each) for each in given])
            positions = whole.positions.reshape(len(covariates) * rows.count, -1)[:distinct]
            polynomials += [whole.take(column) for column in positions.T]
        self._which = None if distinct == self.count and (np.diff(which) > 0).all() else which
        self._merge = sparse.csr_array((np.ones(len(which)), (which, np.arange(len(which)))))
        self.polynomials = polynomials or [Polynomial.constant(np.zeros(distinct))]

    def multiply_out(self, is_zero: np.ndarray) -> None:
        self.predictors = Predictors([x.keeping(~is_zero[x.factors].any(axis=1)) for x in self.polynomials])
        size = len(self.polynomials)
        pairs: list[tuple[int, int | None]] = [(0, 0), (0, 1), (1, 1), (2, None)]
        if self.kernel:
            pairs = [*((i, None) for i in range(size)), *((i, j) for i in range(size) for j in range(i + 1))]
        self.terms = [Terms(*self.predictors.product(*pair)) for pair in pairs]

    def connect(self, pattern: Pattern, columns: Terms) -> None:
        """Find each row's unit, and ready the matrices that take unknowns by place to predictors, and back."""
        self.place, self.monomial = pattern.place[columns.first], columns.monomial
        transposed = [sparse.csr_array(x.T) for x in self.predictors.matrices]
        self._to_rows = [Matrix(x, transposed=True) for x in transposed]
        self._to_columns = list(map(Matrix, transposed))
        self._inner = np.flatnonzero(self.place < pattern.inner)
        self._of_inner = [x[:, self._inner] for x in self.predictors.matrices]
        unit = np.full(self.predictors.rows, pattern.units)
        for rows, columns_used in (x.nonzero() for x in self._of_inner):
            unit[rows] = pattern.unit[self.place[self._inner[columns_used]]]
        self.unit, count = self.spread(unit), len(self.place)
        shape = pattern.units + 1, self.count
        self.by_unit = sparse.csr_array((np.ones(self.count), (self.unit, np.arange(self.count))), shape)
        self._by_place = sparse.csr_array((np.ones(count), (self.place, np.arange(count))), (len(pattern.place), count))

    def spread(self, x: np.ndarray) -> np.ndarray:
        return x if self._which is None else x[self._which]

    def merged(self, x: np.ndarray) -> np.ndarray:
        return x if self._which is None else self._merge @ x

    def at(self, unknowns: np.ndarray, monomials: np.ndarray) -> list[np.ndarray]:
        """The predictors, from all the unknowns by place."""
        values = unknowns[self.place] * monomials[self.monomial]
        return [self.spread(x @ values) for x in self._to_rows]

    def change(self, monomials: np.ndarray) -> Callable[[np.ndarray], list[np.ndarray]]:
        """From a change in the inner values, that in the predictors."""
        scales, places = monomials[self.monomial[self._inner]], self.place[self._inner]
        return lambda inner: [self.spread(x @ (inner[places] * scales)) for x in self._of_inner]

    def gradient(self, slopes: Sequence[np.ndarray], monomials: np.ndarray) -> np.ndarray:
        """By place, from the slopes in the predictors."""
        by_column = sum(x @ self.merged(slope) for x, slope in zip(self._to_columns, slopes, strict=True))
        return self._by_place @ (by_column * monomials[self.monomial])


class Layout:
    """``used`` counts the rows of each term's tiles that hold data. Raises ``TooDense``.

    The latent values that the target needs go in the border, where they can be drawn.
    """

    def __init__(self, model: MixedModel, data: Sequence[Tiles], used: Sequence[int], store: GraphStore) -> None:
        self.model, self._size = model, model.expansion.latent_size
        self.rows = [
            RowLayout(model, x, None, 0, store)
            if x.term is None
            else RowLayout(model, x, data[x.term], used[x.term], store)
            for x in model.rows
        ]
        linear, formula = model.target
        self.formula = formula and store.made(HyperKernel, formula[:1], formula[1:])
        atoms = model.of_hyperparameters(model.expansion.atoms)
        self._atoms = store.made(HyperKernel, [model.hyper], [model.hyperprior, *atoms])
        # Half of a Cholesky factor is always 0, and would double the work.
        probes = self._atoms(np.random.default_rng(0).normal(size=(16, len(model.hyper_at))))
        is_zero = np.r_[np.zeros(1 + self._size, bool), (probes[1:] == 0).all(axis=1)]
        for each in self.rows:
            each.multiply_out(is_zero)
        quadratic = model.quadratic.keeping(~is_zero[model.quadratic.factors].any(axis=1))
        prior, target = Terms(quadratic.factors), Terms(linear.factors)
        columns = [Terms(each.predictors.columns) for each in self.rows]
        density = [prior, *(terms for each in self.rows for terms in each.terms)]
        self._split([target, *density, *columns])

        sizes = [model.functions.parameters.values[name].type.shape for name in model.names]
        variables = np.repeat(np.arange(len(sizes)), [np.prod(shape, dtype=int) for shape in sizes])
        first, second = (np.concatenate([getattr(x, name) for x in density]) for name in ("first", "second"))
        self.pattern = pattern = Pattern(first, second, variables, np.isin(1 + np.arange(self._size), target.first))
        for terms in density:
            count, sign = len(terms.first), -1.0 - (terms.first == terms.second)
            where = pattern.slot(terms.first, terms.second), np.arange(count)
            terms.to_slots = sparse.csr_array((sign, where), (pattern.slots, count))
        for each, own in zip(self.rows, columns, strict=True):
            each.connect(pattern, own)
        self.prior, self.quadratic, self.prior_terms = self.collapsed(prior, quadratic.weight), quadratic, prior
        self.targets = linear.size
        where = linear.element * (pattern.border + 1) + pattern.place[target.first] - pattern.inner, target.monomial
        self._target = sparse.csr_array((linear.weight, where), (linear.size * (pattern.border + 1), len(self._table)))

    def _split(self, every: Sequence[Terms]) -> None:
        """Tell each term's latent values from its atoms, and number the products of those."""
        factors = stacked_factors([np.zeros((0, 2), "int32"), *(x.factors for x in every)])
        is_atom = factors > self._size
        latent = np.sort(np.where(is_atom, 0, factors), axis=1)
        self._table, monomial = distinct_rows(np.sort(np.where(is_atom, factors - self._size, 0), axis=1))
        self._table = self._table[:, self._table.any(axis=0)]
        edges = np.cumsum([0, *(len(x.factors) for x in every)])
        for terms, at in zip(every, map(slice, edges, edges[1:]), strict=False):
            terms.first, terms.second, terms.monomial = latent[at, -1], latent[at, -2], monomial[at]

    def collapsed(self, terms: Terms, coefficients: np.ndarray) -> sparse.csr_array:
        """What takes the monomials to slots, where all lanes have these coefficients."""
        where = np.arange(len(coefficients)), terms.monomial
        return terms.to_slots @ sparse.csr_array((coefficients, where), (len(coefficients), len(self._table)))

    def monomials(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """At hyperparameters (lanes, size), their log prior, and the monomials as (monomials, lanes)."""
        atoms = self._atoms(points)
        log_prior, atoms[0] = atoms[0].copy(), 1
        return log_prior, atoms[self._table].prod(axis=1)

    def target(self, monomials: np.ndarray) -> np.ndarray:
        """The slopes of the target's predictors in the border and in 1, as (lanes, predictors, border + 1)."""
        return (self._target @ monomials).T.reshape(monomials.shape[1], self.targets, self.pattern.border + 1)
