"""A snapshot of a model, cut open at its free variables."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.logprob.utils import local_check_parameter_to_ninf_switch
from pytensor.compile import SharedVariable
from pytensor.graph import Apply, Variable, rewrite_graph
from pytensor.graph.rewriting.basic import in2out
from pytensor.graph.traversal import ancestors, toposort
from pytensor.tensor.random.type import RandomType

from pymc_samplesize.errors import ModelError
from pymc_samplesize.model.graph.to_numpy import Formula
from pymc_samplesize.model.graph.tools import (
    LIVE,
    among,
    as_built,
    flatten,
    is_black_box,
    is_live,
    promoted,
    rebuild,
    shape_of,
    standing_for,
    wide,
    with_axes_kept,
    without_dims,
)
from pymc_samplesize.model.read.collapsed import marginal_of
from pymc_samplesize.model.read.imputed import imputed_in
from pymc_samplesize.model.read.outcome import support_of
from pymc_samplesize.model.read.unsupported import refuse_minibatches, refuse_missing_density
from pymc_samplesize.wording import listed

# The tag by which a model that we have built gives the ``weights`` of an observed variable.
WEIGHTS = "row_weights"


def live_data(model: pm.Model, names: Sequence[str]) -> dict[str, Variable]:
    """Private copies of ``pm.Data``, which can change without anything being compiled again."""
    data = {variable.name: variable for variable in model.data_vars}
    if unknown := [name for name in names if name not in data]:
        raise ModelError(
            f"'{unknown[0]}' is not a pm.Data of the model, which has {list(data)}. Hold each hyperparameter that "
            "should vary in a pm.Data, or give Design a function that takes it as an argument."
        )
    values = {name: np.array(data[name].get_value(), dtype=float) for name in names}
    return {name: pytensor.shared(x, name=LIVE + name, shape=x.shape) for name, x in values.items()}


class FrozenModel:
    """Copies parts of a model's graph, with data as constants and free variables as inputs.

    Attributes
    ----------
    theta : dict
        The input that stands for each free variable, on its own scale, parents first.
    free, observed, potentials : list
        The model's variables in each role. Those ``collected`` count among the potentials, as their data are in hand.
        ``observed`` ends with the discrete variables that are ``summed`` out, as they are simulated with the rows.
    collapsed : dict
        For an observed variable, the continuous one among ``summed`` that its distribution absorbs.
    data : dict
        The constant that stands for each ``pm.Data``, apart from those given ``live`` stand-ins.
    """

    def __init__(
        self,
        model: pm.Model,
        live: Mapping[str, Variable] | None = None,
        collected: Sequence[str] = (),
        only_informed: bool = False,
        summed: Sequence[str] = (),
    ) -> None:
        """With ``only_informed``, it holds just the variables that the collected data bear on, and their parents."""
        refuse_minibatches(model)
        self.model = model
        self.collected = _named(model, collected, "collected", [*model.observed_RVs, *model.potentials])
        self.observed = [rv for rv in model.observed_RVs if rv not in self.collected]
        self.potentials = list(dict.fromkeys([*model.potentials, *self.collected]))
        self.free = [rv for rv in model.free_RVs if rv.name not in summed]
        self._imputed = {x.joined: x for x in imputed_in(model) if x.observed not in self.collected}
        for each in self._imputed.values():
            self.observed[self.observed.index(each.observed)] = each.joined
            self.free.remove(each.unobserved)
        self.observed += [model[name] for name in summed if not model[name].dtype.startswith("float")]
        self.collapsed = {
            rv: latent
            for rv in self.observed
            for latent in among([model[name] for name in summed], [rv])
            if latent not in self.observed
        }
        if only_informed:
            self._keep_informed()
        self.data: dict[str, Variable] = {}
        self.theta: dict[str, Variable] = {}
        self._stand_ins: dict[Variable, Variable] = {}
        for variable in model.data_vars:
            if live and variable.name in live:
                self._stand_ins[variable] = standing_for(variable, live[variable.name])
                continue
            value = variable.get_value() if isinstance(variable, SharedVariable) else variable.data
            self.data[variable.name] = pt.constant(np.array(value, wide(variable.dtype)), name=variable.name)
            self._stand_ins[variable] = standing_for(variable, self.data[variable.name])
        for rv in self.collected:
            if rv in model.observed_RVs:
                self._stand_ins[rv] = standing_for(
                    rv, pt.constant(self.observed_values(rv).astype(wide(rv.type.dtype)))
                )
        for rv in self.free:
            [prior] = self.copy([rv])
            if used := [other.name for other in self.observed if other in set(ancestors([rv]))]:
                raise ModelError(
                    f"The prior of '{rv.name}' depends on the observed variable '{used[0]}', so it cannot be "
                    "drawn before the data exist. Pass those values to it as constants."
                )
            self.theta[rv.name] = pt.TensorType(wide(prior.type.dtype), shape_of(prior))(rv.name)
            self._stand_ins[rv] = standing_for(rv, self.theta[rv.name])

    def _keep_informed(self) -> None:
        kept, reached = list(self.collected), set(among(self.free, self.collected))
        while more := [x for x in self.potentials if x not in kept and reached & set(among(self.free, [x]))]:
            kept += more
            reached.update(among(self.free, more))
        self.free, self.potentials, self.observed = [rv for rv in self.free if rv in reached], kept, []

    def factor(self, potential: Variable) -> Variable:
        """The log density that one of ``potentials`` adds."""
        if potential not in self.model.observed_RVs:
            return self.copy([potential])[0]
        value = pt.constant(self.observed_values(potential).astype(wide(potential.type.dtype)))
        return pm.logp(self.distribution(potential.name), value, warn_rvs=False)

    def copy(
        self, outputs: Sequence[Variable], replacements: Mapping[Variable, Variable] | None = None
    ) -> list[Variable]:
        for variable in ancestors(outputs):
            is_data = isinstance(variable, SharedVariable) and not isinstance(variable.type, RandomType)
            if is_data and variable not in self._stand_ins and not is_live(variable):
                self._stand_ins[variable] = standing_for(variable, pt.constant(variable.get_value()))
        labelled = {old: standing_for(old, new) for old, new in (replacements or {}).items()}
        with as_built(self.model.free_RVs):
            copies = without_dims(rebuild(outputs, self._stand_ins | labelled))
        return self._with_known_shapes(with_axes_kept(promoted(copies)))

    def _with_known_shapes(self, outputs: list[Variable]) -> list[Variable]:
        """A black box need not say what shape it returns, so it is run once, at the model's initial values."""

        def remake(node: Apply, inputs: list[Variable]) -> list[Variable] | None:
            if (
                not is_black_box(node)
                or all(None not in x.type.shape for x in node.outputs)
                or node.op not in self._box_shapes
            ):
                return None
            results = node.op.make_node(*inputs).outputs
            return [pt.specify_shape(x, shape) for x, shape in zip(results, self._box_shapes[node.op], strict=True)]

        return rebuild(outputs, {}, remake)

    @cached_property
    def _box_shapes(self) -> dict[Any, list[tuple[int, ...]]]:
        model = self.model
        nodes = list(filter(is_black_box, toposort([*model.basic_RVs, *model.deterministics, *model.potentials])))
        point, found = model.initial_point(), {}
        for node in nodes:
            results = Formula(model.value_vars, model.replace_rvs_by_values(node.outputs))(
                *(point[x.name] for x in model.value_vars)
            )
            found[node.op] = [x.shape for x in results]
        return found

    def distribution(self, name: str) -> Variable:
        """A free variable's prior, given its parents."""
        rv = self.model[name]
        own = self._stand_ins.pop(rv)
        try:
            return self.copy([rv])[0]
        finally:
            self._stand_ins[rv] = own

    def log_densities(self, variables: Sequence[Variable]) -> list[Variable]:
        """In terms of the model's value variables. PyMC derives those of all its variables for this."""
        try:
            with as_built(self.model.free_RVs):
                return self.model.logp(vars=variables, sum=False)
        # The user's own logp can fail in any way.
        except Exception as error:
            refuse_missing_density(self.model)
            raise ModelError(
                f"The model's log density cannot be evaluated: {error!r}. If it has a CustomDist, that needs a logp=, "
                "or a dist= whose density PyMC can derive."
            ) from error

    def observed_named(self, names: Sequence[str], option: str) -> list[str]:
        return [rv.name for rv in _named(self.model, names, option, self.observed)]

    def as_drawn(self, rv: Variable) -> Variable:
        """The distribution of one of ``observed``."""
        if rv in self.collapsed:
            return marginal_of(rv, self.collapsed[rv])
        return self._imputed[rv].whole if rv in self._imputed else rv

    def value_of(self, rv: Variable) -> Variable:
        """An observed variable's data. Possible values fill the entries that were not seen."""
        if rv in self._imputed:
            seen = self.model.rvs_to_values[self._imputed[rv].observed].data
            values, is_seen = self._joined(rv, seen, 0), self._joined(rv, 1, 0) > 0
            return pt.constant(np.where(is_seen, values, np.take_along_axis(values, is_seen.argmax(0)[None], 0)))
        if rv in self.model.free_RVs:
            [prior] = self.copy([rv])
            return pt.constant(np.full(shape_of(prior), support_of(prior)[-1]))
        return self.copy([self.model.rvs_to_values[rv]])[0]

    def observed_values(self, rv: Variable) -> np.ndarray:
        return Formula([], [self.value_of(rv)])()[0]

    def weights(self, rv: Variable) -> np.ndarray | None:
        """What multiplies the log likelihood of each observed value, if not 1. It is 0 for one that is not seen."""
        if rv in self._imputed:
            return self._joined(rv, 1, 0).astype(float)
        if rv in self.model.free_RVs:
            return np.zeros(self.observed_values(rv).shape)
        return getattr(rv.tag, WEIGHTS, None)

    def _joined(self, rv: Variable, seen: Any, unseen: Any) -> np.ndarray:
        parts = {self._imputed[rv].observed: seen, self._imputed[rv].unobserved: unseen}
        values = {x: pt.constant(np.asarray(value, x.dtype).reshape(-1)) for x, value in parts.items()}
        return Formula([], self.copy([rv], values))()[0]


def _named(model: pm.Model, names: Sequence[str], option: str, candidates: Sequence[Variable]) -> list[Variable]:
    choices = [variable.name for variable in candidates]
    if unknown := [name for name in names if resolve_name(name, choices) is None]:
        raise ModelError(f"{option} names {listed(unknown)}, but it can name only these: {choices}.")
    return [model[resolve_name(name, choices)] for name in names]


def stable_density(logp: Sequence[Variable]) -> list[Variable]:
    """Make log densities numerically stable, and -inf rather than an error at invalid parameters."""
    checked = rewrite_graph(
        flatten(logp), include=(), custom_rewrite=in2out(local_check_parameter_to_ninf_switch), clone=True
    )
    return list(rewrite_graph(checked, include=("canonicalize", "stabilize")))


def shared_data(model: object) -> list[tuple[Variable, np.ndarray]]:
    """The data and dim lengths that ``pm.set_data`` can change, with their present values."""
    variables = [*model.data_vars, *model.dim_lengths.values()] if isinstance(model, pm.Model) else []
    return [(x, x.get_value(borrow=True)) for x in variables if isinstance(x, SharedVariable)]


def resolve_name(name: Any, names: Sequence[str]) -> str | None:
    """Match a name, with or without the prefix of a named model. A variable stands for its name."""
    name = getattr(name, "name", name)
    if name in names:
        return name
    nested = [each for each in names if each.endswith(f"::{name}")]
    return nested[0] if len(nested) == 1 else None
