"""The likelihood of observed variables as a function of a tile of rows."""

import itertools
import warnings
from collections.abc import Iterator, Mapping, Sequence
from functools import cache, cached_property, partial

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.censored import CensoredRV
from pymc.distributions.truncated import TruncatedRV
from pytensor.graph import Variable
from pytensor.graph.traversal import toposort
from pytensor.tensor.random.basic import NormalRV

from pymc_samplesize import tuning
from pymc_samplesize.data.batch import Tiles, by_dataset, flat_tiles
from pymc_samplesize.errors import ModelError, reraise_if_ours
from pymc_samplesize.model.graph.resize import resize, value_constants
from pymc_samplesize.model.graph.to_numpy import BatchFormula
from pymc_samplesize.model.graph.tools import among, flatten, is_array, rebuild, same_graphs, shape_of
from pymc_samplesize.model.read.frozen import stable_density
from pymc_samplesize.model.read.outcome import Observed, parents_first
from pymc_samplesize.model.read.parameters import Parameters, Values
from pymc_samplesize.model.read.unseen import NotSummable, Part, by_unit, integrated, refuse_too_many_nodes
from pymc_samplesize.model.read.unsupported import why_length_is_fixed
from pymc_samplesize.wording import listed

TILE = 64
_MOST_GUESSES = 40


class RowsNotSeparable(ModelError):
    """No way of reusing the rows reproduces the model's likelihood."""


class LikelihoodTerm:
    """Observed variables that share their rows. All arrays have the row first, after any batch axis.

    A term whose rows cannot be separated is ``whole``: its tile is one row that holds everything.

    Attributes
    ----------
    inputs, outcomes : list of Variable
        What a tile's covariates and observed values stand in as.
    columns : list of ndarray
        The template's covariates, one array for each of ``inputs``.
    origins : list of (Variable, int or None)
        The constant of the template that each column comes from, and the axis of its rows.
    rvs, values : list of Variable
        The distributions of a tile's observed variables, and their values in the same layout.
    written, joint : Variable
        ``factors`` as PyMC writes them, which are quick to make and compare, and the same before the values that are
        not seen are integrated out.
    has_open_range : bool
        Whether planned rows replace trials or bounds, so that ``columns`` do not show which outcomes are possible.
    """

    has_open_range = False

    def __init__(
        self,
        parameters: Parameters,
        observed: Sequence[Observed],
        axes: Mapping[Variable, int | None],
        whole: bool,
    ) -> None:
        self.parameters, self.observed, self.whole = parameters, observed, whole
        self.names = [each.name for each in observed]
        # Each tile is handed every parameter, which must not cost more than its rows do.
        self.tile = 1 if whole else max(TILE, 2 ** (parameters.size.bit_length() - 2))
        self.template_rows = 1 if whole else observed[0].values.shape[observed[0].axis]
        self.has_weights = any(each.weights is not None for each in observed)
        self.is_integrated = any(each.rule for each in observed)
        weights = {each.weights: None if whole else each.axis for each in observed if each.weights is not None}
        self.origins = [*axes.items(), *weights.items()]
        self.columns = [_rows_first(constant.data, axis) for constant, axis in self.origins]
        self._axes = [None if whole else each.axis for each in observed]
        self.template_outcomes = [_rows_first(o.values, a) for o, a in zip(observed, self._axes, strict=True)]
        self.inputs = [self._tile_of(column) for column in self.columns]
        self.outcomes = [self._tile_of(values) for values in self.template_outcomes]

        originals = [*self.origins, *zip((each.stand_in for each in observed), self._axes, strict=True)]
        self._as_written = {
            old: tile[0] if axis is None else pt.moveaxis(tile, 0, axis)
            for (old, axis), tile in zip(originals, [*self.inputs, *self.outcomes], strict=True)
        }
        rvs = [each.rv for each in observed]
        if whole:
            self.rvs = rebuild(rvs, self._as_written)
        else:
            self.rvs = resize(rvs, self._as_written, {self.template_rows: self.tile}, observed[0].axis)
        self.values = [self._as_written[each.stand_in] for each in observed]
        self._parts = [
            Part(each, rv, value, self._as_written.get(each.weights))
            for each, rv, value in zip(observed, self.rvs, self.values, strict=True)
        ]
        if self.is_integrated and whole:
            self.joint = by_unit(parameters, self._parts)
        else:
            [self.joint] = flatten([_by_row(self._parts, self._axes[0])])
        refuse_too_many_nodes(self._parts)

    @cached_property
    def written(self) -> Variable:
        return integrated(self._parts, self.joint) if self.is_integrated else self.joint

    def quadrature_error(self, theta: Values, tiles: Tiles) -> np.ndarray:
        """The mean error of a row's log likelihood in each data set, judged by a rule with three times the nodes."""
        weights = tiles.by_row[0]
        return (weights * self._by_dataset(self._quadrature_error, theta, tiles)).sum(axis=1) / weights.sum(axis=1)

    @cached_property
    def _quadrature_error(self) -> BatchFormula:
        errors = abs(integrated(self._parts, self.joint, 3 * tuning.MISSING_NODES) - self.written)
        return BatchFormula(self._arguments, [errors.mean(keepdims=True) if self.whole else errors])

    @property
    def visible(self) -> list[str]:
        """``names`` without the latent variables."""
        return [each.name for each in self.observed if not each.is_latent]

    @cached_property
    def factors(self) -> Variable:
        """The log likelihood of each row or, in a whole term, of each outcome."""
        return self.written if self.is_integrated else stable_density([self.written])[0]

    @cached_property
    def logp(self) -> Variable:
        """The log likelihood of each row."""
        return pt.specify_shape(self.factors.sum(keepdims=True) if self.whole else self.factors, (self.tile,))

    def same_as(self, other: "LikelihoodTerm") -> bool:
        return same_graphs([self.written], self._arguments, [other.written], other._arguments)

    def weights_of(self, number: int) -> Variable | None:
        """Those of one of ``values``."""
        return self._parts[number].weights

    def _tile_of(self, column: np.ndarray) -> Variable:
        return pt.tensor(dtype=column.dtype.name, shape=(self.tile, *column.shape[1:]))

    def log_likelihood(self, theta: Values, inputs: Sequence[np.ndarray], outcomes: Sequence[np.ndarray]) -> np.ndarray:
        """Each row's log likelihood, for a batch of tiles."""
        return self._logp(len(outcomes[0]), *self.parameters.ordered(theta), *inputs, *outcomes)[0]

    def log_likelihoods(self, theta: Values, tiles: Tiles) -> np.ndarray:
        """As (data sets, rows), with 0 for the rows that have no weight."""
        return self._by_dataset(self._logp, theta, tiles)

    def _by_dataset(self, formula: BatchFormula, theta: Values, tiles: Tiles) -> np.ndarray:
        repeated, flat = flat_tiles(theta, [*tiles.inputs, *tiles.outcomes], tiles.count)
        found = by_dataset(formula(len(flat[0]), *self.parameters.ordered(repeated), *flat)[0], tiles.count)
        return np.where(tiles.weights > 0, found, 0).reshape(len(found), -1)

    def joint_log_likelihood(
        self, theta: Values, inputs: Sequence[np.ndarray], outcomes: Sequence[np.ndarray]
    ) -> np.ndarray:
        """The same with every value in view. If these rows are independent, each can be integrated on its own."""
        return self._joint(len(outcomes[0]), *self.parameters.ordered(theta), *inputs, *outcomes)[0]

    @cached_property
    def _joint(self) -> BatchFormula:
        return BatchFormula(self._arguments, stable_density([self.joint])) if self.is_integrated else self._logp

    def draw(self, theta: Values, inputs: Sequence[np.ndarray], rng: np.random.Generator) -> list[np.ndarray]:
        """Simulate the outcomes of a batch of tiles."""
        values = self.parameters.ordered(theta)
        return self._draw(len(values[0]), *values, *inputs, rng=rng)

    @property
    def values_per_row(self) -> int:
        return sum(y[0].size for y in self.template_outcomes)

    @property
    def censored(self) -> bool:
        return isinstance(self.rvs[0].owner.op, CensoredRV)

    @property
    def is_cut_off(self) -> bool:
        """Whether it is censored from above."""
        upper = self.rvs[0].owner.inputs[-1]
        return self.censored and not (is_array(upper) and np.isinf(upper.data).all())

    def is_event(self, theta: Values, inputs: Sequence[np.ndarray], outcomes: Sequence[np.ndarray]) -> np.ndarray:
        """Which rows of a censored variable lie strictly between their bounds."""
        return self._event(len(outcomes[0]), *self.parameters.ordered(theta), *inputs, *outcomes)[0]

    @cached_property
    def event_law(self) -> tuple[BatchFormula, BatchFormula] | None:
        """For one censored number in each row, where PyMC can invert its distribution. Both take theta and the inputs.

        The first gives the bounds and the probability below each, and the second the quantiles at further
        probabilities.
        """
        [outcome, *others] = self.outcomes
        if (
            self.whole
            or others
            or self.has_weights
            or not self.censored
            or outcome.ndim > 1
            or not outcome.dtype.startswith("float")
        ):
            return None
        dist, *bounds = self.rvs[0].owner.inputs
        bounds = [pt.broadcast_to(x, (self.tile,)).astype("float64") for x in bounds]
        try:
            below = [pt.switch(pt.isinf(x), 1.0 * (x > 0), pt.exp(pm.logcdf(dist, x, warn_rvs=False))) for x in bounds]
            quantile = pm.icdf(dist, outcome, warn_rvs=False)
        except NotImplementedError:
            return None
        return BatchFormula(self._arguments[:-1], stable_density([*bounds, *below])), BatchFormula(
            self._arguments, stable_density([quantile])
        )

    @property
    def is_normal(self) -> bool:
        """Whether a row's outcome is one Normal number."""
        [first, *others] = self.outcomes
        return (
            not (self.whole or others or self.has_weights)
            and first.ndim == 1
            and isinstance(self.rvs[0].owner.op, NormalRV)
        )

    def mean_and_sd(self, theta: Values, inputs: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Of a Normal outcome, for a batch of tiles."""
        values = self.parameters.ordered(theta)
        return self._mean_and_sd(len(values[0]), *values, *inputs)

    @cached_property
    def _mean_and_sd(self) -> BatchFormula:
        node = self.rvs[0].owner
        by_row = [pt.broadcast_to(x, (self.tile,)) for x in node.op.dist_params(node)]
        return BatchFormula([*self.parameters.theta.values(), *self.inputs], by_row)

    @property
    def is_count(self) -> bool:
        """Whether a row's outcome is one whole number."""
        [first, *others] = self.outcomes
        return (
            not (self.whole or others or self.has_weights) and first.ndim == 1 and not first.dtype.startswith("float")
        )

    @property
    def _arguments(self) -> list[Variable]:
        return [*self.parameters.theta.values(), *self.inputs, *self.outcomes]

    @cached_property
    def _logp(self) -> BatchFormula:
        return BatchFormula(self._arguments, [self.logp])

    @cached_property
    def _event(self) -> BatchFormula:
        _, lower, upper = self.rvs[0].owner.inputs
        value = self._as_written[self.observed[0].stand_in]
        return BatchFormula(self._arguments, [(value > lower) & (value < upper)])

    @cached_property
    def _draw(self) -> BatchFormula:
        drawn: dict[Variable, Variable] = {}
        for each in parents_first(self.observed):
            i = self.names.index(each.name)
            rv, outcome, axis = self.rvs[i], self.outcomes[i], self._axes[i]
            [draw] = rebuild([rv], drawn)
            rows = draw[None] if axis is None else pt.moveaxis(draw, axis, 0)
            drawn[outcome] = pt.specify_shape(rows, outcome.type.shape).astype(outcome.dtype)
        return BatchFormula([*self.parameters.theta.values(), *self.inputs], [drawn[y] for y in self.outcomes])


def _rows_first(array: np.ndarray, axis: int | None) -> np.ndarray:
    return array[None] if axis is None else np.moveaxis(array, axis, 0)


def _by_row(parts: Sequence[Part], axis: int | None) -> Variable:
    terms = [part.logp for part in parts]
    if axis is None:
        return pt.concatenate([term.ravel() for term in terms] or [pt.zeros(1)])
    return sum(term.sum([i for i in range(term.ndim) if i != axis]) for term in terms)


def whole_term(parameters: Parameters, observed: Sequence[Observed], inputs: Sequence[Variable] = ()) -> LikelihoodTerm:
    """The observed variables at their present size, with the constants in ``inputs`` left open."""
    return LikelihoodTerm(
        parameters, observed, dict.fromkeys(among(inputs, [each.rv for each in observed])), whole=True
    )


def row_term(
    parameters: Parameters,
    observed: Sequence[Observed],
    known: Sequence[Variable] = (),
    proven: Sequence[LikelihoodTerm] = (),
) -> LikelihoodTerm:
    """Find which constants, beside the ``known``, hold rows. Raises ``RowsNotSeparable`` if no guess will do.

    A guess that gives one of the ``proven`` terms again needs no proof.
    """
    lengths = {each.batch_shape[each.axis] if each.batch_shape else None for each in observed}
    rows = lengths.pop()
    names = listed([each.name for each in observed])
    if lengths or rows is None:
        raise RowsNotSeparable(f"{names} must share one axis of rows for those to be reused in a larger study.")
    proof, failure, was_compared = cache(partial(_Proof, parameters, observed)), None, False
    with warnings.catch_warnings(action="ignore"):
        for axes in itertools.islice(_guesses(observed, rows, known), _MOST_GUESSES):
            try:
                term = LikelihoodTerm(parameters, observed, axes, whole=False)
                if any(map(term.same_as, proven)) or proof().holds_for(term):
                    term.has_open_range = bool(among(known, _limits([each.rv for each in observed])))
                    return term
                was_compared = True
            except NotSummable:
                raise
            # A wrong guess can fail anywhere in PyTensor, PyMC or the user's own code.
            except Exception as error:
                reraise_if_ours(error)
                failure = failure or error
    if was_compared or any(each.rv.owner.op.ndim_supp for each in observed):
        raise RowsNotSeparable(
            f"The rows of {names} could not be shown to be independent given the parameters, as in a time "
            "series or a Gaussian process, so they cannot be reused for a larger study."
        )
    cause = f"{type(failure).__name__}: {str(failure).strip().partition(chr(10))[0]}"
    raise RowsNotSeparable(
        f"The likelihood of {names} failed when it was rebuilt with another number of rows ({cause}). "
        + why_length_is_fixed([each.rv for each in observed], rows)
    ) from failure


def _limits(rvs: Sequence[Variable]) -> list[Variable]:
    """The parameters that set the range of an outcome."""
    limits: list[Variable] = []
    for node in toposort(rvs):
        name = getattr(node.op, "name", None)
        if isinstance(node.op, CensoredRV | TruncatedRV):
            limits += node.inputs[-2:]
        elif name in ("binomial", "beta_binomial"):
            limits.append(node.op.dist_params(node)[0])
        elif name in ("hypergeometric", "discrete_uniform"):
            limits += node.op.dist_params(node)
    return limits


def _guesses(observed: Sequence[Observed], rows: int, known: Sequence[Variable]) -> Iterator[dict[Variable, int]]:
    """Each way of picking row axes, from the likeliest: the first axis of every constant that fits."""
    options = {
        constant: [axis for axis, length in enumerate(constant.data.shape) if length == rows]
        + ([] if constant in known else [None])
        for constant in value_constants([each.rv for each in observed])
        if rows in constant.data.shape and (rows > 1 or constant in known)
    }
    first = {constant: axes[0] for constant, axes in options.items()}
    for changes in range(len(options) + 1):
        for changed in itertools.combinations(options, changes):
            for others in itertools.product(*(options[constant][1:] for constant in changed)):
                guess = first | dict(zip(changed, others, strict=True))
                yield {constant: axis for constant, axis in guess.items() if axis is not None}


class _Proof:
    """The template's own pointwise log likelihood, which shuffled and repeated rows must reproduce."""

    def __init__(self, parameters: Parameters, observed: Sequence[Observed]) -> None:
        rng = np.random.default_rng(0)
        rvs, stand_ins = [each.rv for each in observed], [each.stand_in for each in observed]
        inputs, parts = list(parameters.theta.values()), [Part(x, x.rv, x.stand_in, x.weights) for x in observed]
        logp = BatchFormula([*inputs, *stand_ins], stable_density([_by_row(parts, observed[0].axis)]))
        draws = [BatchFormula([*inputs, *stand_ins], [rv]) for rv in rvs]
        order = [[x.name for x in observed].index(each.name) for each in parents_first(observed)]
        self.cases = []
        for i in range(len(parameters.probes[parameters.names[0]])):
            theta = {name: values[i : i + 1] for name, values in parameters.probes.items()}
            outcomes = [each.values[None] for each in observed]
            # Placeholders that are all alike would hide a dependence between rows, so prefer draws.
            for j in order:
                try:
                    outcomes[j] = draws[j](1, *theta.values(), *outcomes, rng=rng)[0]
                except (ValueError, NotImplementedError, RuntimeError):
                    continue
            expected = logp(1, *theta.values(), *outcomes)[0][0]
            if np.isfinite(expected).all():
                by_row = [_rows_first(y[0], each.axis) for y, each in zip(outcomes, observed, strict=True)]
                self.cases.append((theta, by_row, expected))
        rows = shape_of(rvs[0])[observed[0].axis]
        self._order = rng.permutation(rows)

    def holds_for(self, term: LikelihoodTerm) -> bool:
        rows = np.random.default_rng(0).permutation(np.resize(self._order, 8 * term.tile)).reshape(8, -1)
        inputs = [column[rows] for column in term.columns]
        for theta, outcomes, expected in self.cases:
            tiled = {name: np.repeat(values, len(rows), axis=0) for name, values in theta.items()}
            found = term.joint_log_likelihood(tiled, inputs, [y[rows] for y in outcomes])
            if not np.allclose(found, expected[rows], rtol=1e-7, atol=1e-9):
                return False
        return bool(self.cases)
