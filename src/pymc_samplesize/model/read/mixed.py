"""A mixed model as latent values, hyperparameters, and densities that meet the latent values only in linear predictors.

Given the hyperparameters, the log density is then a quadratic in the latent values, plus smooth functions of rows.
"""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.multivariate import ZeroSumNormalRV
from pytensor.graph import Variable
from pytensor.graph.traversal import toposort
from pytensor.tensor.random.op import RandomVariable

from pymc_samplesize.model.graph.expansion import Expansion, Kinds
from pymc_samplesize.model.graph.linear_form import in_simple_operations, indexed_first, log_size, reciprocal
from pymc_samplesize.model.graph.polynomial import Polynomial
from pymc_samplesize.model.graph.resize import resize
from pymc_samplesize.model.graph.to_numpy import BatchFormula, fold
from pymc_samplesize.model.graph.tools import among, flatten, rebuild, shape_of
from pymc_samplesize.model.read.functions import ModelFunctions
from pymc_samplesize.model.read.parameters import as_pieces

# Longer variables are integrated out even if that takes another predictor.
_LONG = 12
_MOST_PREDICTORS = 12


class NotMixed(Exception):
    """The model does not have this form. The message says why."""


@dataclass
class _Source:
    """A density whose ``graphs`` have one entry for each of ``rows``: its log, or a distribution, its value and any
    weights.

    ``gaussian`` gives it another way, if that turns out to be a polynomial. For a prior, that is the log density. For a
    Normal outcome, it is the mean over the SD, the SD's reciprocal, and its log.
    """

    graphs: list[Variable]
    rows: int
    gaussian: list[Variable]
    term: int | None = None
    covariates: Sequence[Variable] = ()
    outcomes: Sequence[Variable] = ()
    is_tiled: bool = False
    outcome: Variable | None = None


@dataclass
class Rows:
    """Rows that each add a function of their own ``predictors`` and ``columns`` to the log density.

    Attributes
    ----------
    term : int or None
        The likelihood term from whose tiles the rows come, or None for a prior.
    columns : BatchFormula
        Of a tile's covariates and outcomes.
    logp : Variable or None
        Of one row, in terms of ``arguments``: the hyperparameters, the predictors as a vector, and the columns. It is
        None for Normal rows, whose predictors are those of ``_Source.gaussian`` and whose column is the outcome.
    """

    term: int | None
    count: int
    covariates: Sequence[Variable]
    predictors: list[Variable]
    kinds: Kinds
    columns: BatchFormula
    logp: Variable | None = None
    arguments: list[Variable] = field(default_factory=list)


class MixedModel:
    """Raises ``NotMixed``. The variables named in ``kept`` stay among the hyperparameters.

    Attributes
    ----------
    latent_at, hyper_at : ndarray
        Where in z the two kinds lie. ``hyper`` stands for the second as a vector.
    quadratic : Polynomial
        The Gaussian priors of the latent values.
    """

    def __init__(self, functions: ModelFunctions, kept: Collection[str] = ()) -> None:
        self.functions = functions
        self._parameters = parameters = functions.parameters
        if parameters.discrete:
            raise NotMixed(f"'{parameters.discrete[0]}' is discrete")
        self._values = parameters.values
        self._observed = [self._outcome(i, j) for i, term in enumerate(functions.terms) for j in range(len(term.rvs))]
        self._priors: dict[str, _Source] = {}
        self.names = self._latent_names(kept)
        self._others = [name for name in parameters.names if name not in self.names]
        entries = np.arange(parameters.size)
        self.latent_at, self.hyper_at = (
            np.concatenate([entries[:0], *(entries[parameters.slices[name]] for name in names)])
            for names in (self.names, self._others)
        )
        if not self.names:
            raise NotMixed("it has no latent values that enter through linear predictors")
        self.hyper = pt.tensor("hyperparameters", dtype="float64", shape=self.hyper_at.shape)
        self._pieces = as_pieces(self.hyper, [self._values[name] for name in self._others])
        self.expansion = Expansion([self._values[name] for name in self.names])
        self.rows: list[Rows] = []
        quadratics = [Polynomial.constant(np.zeros(1))]
        for source in [*self._observed, *map(self._prior, self.names)]:
            if (kinds := self._gaussian_kinds(source, self.names)) is None:
                self.rows.append(self._curved_rows(source))
            elif source.term is None:
                quadratics.append(self.expansion(source.gaussian[0], kinds, {}))
            else:
                columns = BatchFormula([*source.covariates, *source.outcomes], [source.outcome])
                count = shape_of(source.outcome)[0]
                self.rows.append(Rows(source.term, count, source.covariates, source.gaussian, kinds, columns))
        self.quadratic = Polynomial.end_to_end(quadratics)

    @property
    def is_gaussian(self) -> bool:
        return all(each.logp is None for each in self.rows)

    def of_hyperparameters(self, graphs: Sequence[Variable]) -> list[Variable]:
        return rebuild(graphs, self._pieces)

    @property
    def hyperprior(self) -> Variable:
        """The log density of the hyperparameters, apart from any data, in terms of ``hyper``."""
        parameters = self._parameters
        factors = [parameters.factors[name].sum() for name in (*self._others, *parameters.in_potentials)]
        total = pt.add(*self.of_hyperparameters(factors), 0.0, 0 * self.hyper.sum())
        if parameters.collected:
            z = pt.zeros(parameters.size)[self.hyper_at].set(self.hyper)
            total += pt.add(*rebuild(parameters.collected, {parameters.z: z}), 0.0)
        return flatten([total])[0]

    @cached_property
    def target(self) -> tuple[Polynomial, tuple[Variable, Variable] | None]:
        """The target's own linear predictors, and unless it is them, its formula.

        That is an input, which holds the hyperparameters and then the predictors, and the target in terms of it.
        """
        [graph] = self._simple([self.functions.target.written])
        kinds = self._kinds([graph], self.names)
        predictors = kinds.predictors
        expanded = [Polynomial.constant(np.zeros(0)), *(self.expansion(x, kinds, {}) for x in predictors)]
        linear = Polynomial.end_to_end(expanded)
        is_latent = (linear.factors > 0) & (linear.factors <= self.expansion.latent_size)
        if predictors == [graph] and len(np.unique(linear.element[is_latent.any(axis=1)])) == linear.size:
            return linear, None
        vector = pt.tensor(dtype="float64", shape=(len(self.hyper_at) + linear.size,))
        stand_ins = [*self._pieces, *(pt.tensor(dtype=x.dtype, shape=shape_of(x)) for x in predictors)]
        pieces = zip([*self._pieces, *predictors], as_pieces(vector, stand_ins).values(), strict=True)
        return linear, (vector, rebuild([graph], dict(pieces))[0])

    def _simple(self, graphs: Sequence[Variable], data: Sequence[Variable] = ()) -> list[Variable]:
        graphs = self._parameters.in_terms_of_values(list(graphs))
        return in_simple_operations(graphs, [*self._values.values(), *data])

    def _kinds(self, graphs: Sequence[Variable], names: Collection[str], rows: Sequence = (), most: int = 1) -> Kinds:
        latent = [x for name, x in self._values.items() if name in names]
        return Kinds(graphs, latent, [x for name, x in self._values.items() if name not in names], rows, most)

    def _outcome(self, index: int, number: int) -> _Source:
        term = self.functions.terms[index]
        rv, value = term.rvs[number], term.values[number]
        if not term.whole and term.observed[number].axis:
            raise NotMixed(f"the rows of '{term.names[number]}' are not its first axis")
        if term.is_integrated:
            raise NotMixed(f"'{term.names[0]}' depends on values that are not seen")
        weights = term.weights_of(number)
        op, shape, gaussian, outcome = rv.owner.op, shape_of(value), [], None
        if isinstance(op, RandomVariable) and not op.ndim_supp and not any(op.ndims_params):

            def flat(x: Variable) -> Variable:
                return pt.broadcast_to(x, shape).reshape((math.prod(shape),))

            given = self._simple(op.dist_params(rv.owner), [*term.inputs, *term.outcomes])
            if op.name in ("normal", "lognormal"):
                mean, sd = given
                parts = [mean * reciprocal(sd), reciprocal(sd), log_size(sd)]
                if weights is not None:
                    parts = [x * weights**power for x, power in zip(parts, (0.5, 0.5, 1), strict=True)]
                gaussian = fold(list(map(flat, parts)))[0]
                outcome = flat(value if op.name == "normal" else pt.log(value))
            if term.whole:
                weights = None if weights is None else flat(weights)
                rv, value = (
                    op.make_node(rv.owner.inputs[0], (math.prod(shape),), *map(flat, given)).outputs[1],
                    flat(value),
                )
        elif not shape or len(shape) == op.ndim_supp:
            raise NotMixed(f"'{term.names[number]}' has no independent rows")
        graphs = self._simple([rv, value, *([] if weights is None else [weights])], [*term.inputs, *term.outcomes])
        return _Source(graphs, shape_of(value)[0], gaussian, index, term.inputs, term.outcomes, not term.whole, outcome)

    def _prior(self, name: str) -> _Source:
        if name not in self._priors:
            parameters, node = self._parameters, self._parameters.priors[name].owner
            logp = parameters.factors[name]
            if isinstance(node.op, ZeroSumNormalRV) and name not in parameters.custom_transforms:
                # Its transform keeps lengths, so the free values are independent.
                logp = pm.logp(pm.Normal.dist(0, node.op.dist_params(node)[0]), self._values[name])
            [logp] = self._simple(flatten([logp]))
            rows = math.prod(shape_of(logp))
            self._priors[name] = _Source([logp.reshape((rows,))], rows, [logp])
        return self._priors[name]

    def _gaussian_kinds(self, source: _Source, names: Collection[str]) -> Kinds | None:
        kinds = self._kinds(source.gaussian, names, source.covariates, 2 if source.term is None else 1)
        degrees = [kinds[x].degree for x in source.gaussian]
        return kinds if degrees and None not in degrees and not any(degrees[1:]) else None

    def _cut(self, source: _Source, names: Collection[str]) -> tuple[list[Variable], Kinds]:
        graphs = indexed_first(source.graphs, self._kinds(source.graphs, names, source.covariates))
        return graphs, self._kinds(graphs, names, source.covariates)

    def _predictors(self, source: _Source, names: Collection[str]) -> float:
        """How many each row would have, or infinity if that cannot be."""
        if self._gaussian_kinds(source, names):
            return 0
        shapes = list(map(shape_of, self._cut(source, names)[1].predictors))
        count = sum(math.prod(shape[1:]) for shape in shapes)
        return count if all(shape[:1] == (source.rows,) for shape in shapes) and count <= _MOST_PREDICTORS else np.inf

    def _latent_names(self, kept: Collection[str]) -> list[str]:
        """From the longest down, each variable that the others' predictors can take in."""
        parameters, names = self._parameters, list[str]()
        barred = {*kept, *(name for each in parameters.in_potentials.values() for name in each)}
        barred.update(parameters.in_collected)
        sizes = {name: math.prod(self._values[name].type.shape) for name in reversed(parameters.names)}
        before = 0.0
        for name in sorted(sizes, key=lambda name: -sizes[name]):
            if name in barred or any(name in parameters.parents[x] and x not in names for x in parameters.names):
                continue
            count = sum(self._predictors(x, [*names, name]) for x in [*self._observed, *map(self._prior, names)])
            is_effect = sizes[name] > _LONG or name in self.functions.latent.names or not names
            if count == np.inf or (count > before and not is_effect):
                continue
            if (own := self._predictors(self._prior(name), [*names, name])) < np.inf:
                names, before = [*names, name], count + own
        return names

    def _curved_rows(self, source: _Source) -> Rows:
        graphs, kinds = self._cut(source, self.names)
        predictors, data = kinds.predictors, [*source.covariates, *source.outcomes]
        of_data = self._kinds(graphs, self.names, data)

        def is_column(x: Variable) -> bool:
            if not (isinstance(x.type, pt.TensorType) and x.ndim and of_data[x].is_data):
                return False
            return shape_of(x)[0] == source.rows and (of_data[x].rows or (source.rows > 1 and not source.is_tiled))

        nodes = [node for node in toposort(graphs, blockers=predictors) if not of_data[node.outputs[0]].is_data]
        columns = list(filter(is_column, dict.fromkeys([*graphs, *(x for node in nodes for x in node.inputs)])))
        etas, cells = (
            [pt.tensor(dtype=x.dtype, shape=(1, *shape_of(x)[1:])) for x in xs] for xs in (predictors, columns)
        )
        row = resize(graphs, dict(zip([*predictors, *columns], [*etas, *cells], strict=True)), {source.rows: 1})
        logp = row[0] if source.term is None else math.prod(row[2:], start=pm.logp(*row[:2], warn_rvs=False))
        eta = pt.tensor(dtype="float64", shape=(sum(math.prod(x.type.shape) for x in etas),))
        [logp] = flatten(rebuild([logp.sum()], as_pieces(eta, etas) | self._pieces))
        if among([*self._values.values(), *data], [logp]):
            raise NotMixed("its rows cannot be taken one at a time")
        formula = BatchFormula(data, columns)
        arguments = [self.hyper, eta, *cells]
        return Rows(source.term, source.rows, source.covariates, predictors, kinds, formula, logp, arguments)
