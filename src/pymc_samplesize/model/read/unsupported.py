"""Refuses, by name, what would otherwise fail later for some other apparent cause."""

from collections.abc import Mapping, Sequence

import numpy as np
import pymc as pm
import pytensor.scalar as ps
from pymc.data import MinibatchOp
from pymc.distributions.censored import CensoredRV
from pymc.distributions.continuous import TruncatedNormalRV
from pymc.distributions.custom import CustomDistRV, CustomSymbolicDistRV
from pymc.distributions.truncated import TruncatedRV
from pymc.variational.minibatch_rv import MinibatchRandomVariable
from pytensor.graph import Apply, Variable
from pytensor.graph.traversal import ancestors, toposort
from pytensor.tensor import TensorVariable
from pytensor.tensor.basic import Join
from pytensor.tensor.extra_ops import Repeat
from pytensor.tensor.shape import Reshape
from pytensor.tensor.subtensor import AdvancedSubtensor

from pymc_samplesize.errors import ModelError
from pymc_samplesize.model.graph.resize import value_constants
from pymc_samplesize.model.graph.tools import applies, is_array, shape_of
from pymc_samplesize.wording import listed

_SELECTING = (ps.Switch, ps.Clip, ps.Maximum, ps.Minimum, ps.LT, ps.LE, ps.GT, ps.GE, ps.EQ, ps.NEQ)


def refuse_minibatches(model: pm.Model) -> None:
    for rv in model.observed_RVs:
        ops = [node.op for node in toposort([rv, model.rvs_to_values[rv]])]
        if any(isinstance(op, MinibatchOp) for op in ops):
            raise ModelError(
                f"'{rv.name}' uses pm.Minibatch, so its rows are drawn at random and cannot be counted. For "
                "planning, build the model on the rows themselves, with no pm.Minibatch and no total_size=."
            )
        if isinstance(rv.owner.op, MinibatchRandomVariable):
            raise ModelError(
                f"'{rv.name}' has total_size=, which weighs its rows as a fixed number whatever the size of the "
                "study. For planning, leave total_size= out: n then counts every row."
            )


def refuse_missing_density(model: pm.Model) -> None:
    """Name the variable to blame, once the model's log density has failed."""
    for rv in model.basic_RVs:
        if not isinstance(rv, TensorVariable) or not _has_custom_part(rv, model):
            continue
        try:
            pm.logp(rv, rv.type(), warn_rvs=False)
        except NotImplementedError as error:
            raise ModelError(
                f"'{rv.name}' has no log density, so no study can be fitted. Give its CustomDist a logp=, or a dist= "
                "whose density PyMC can derive. One that is censored or truncated also needs a logcdf=."
            ) from error
        # The user's own logp has failed in another way, which the caller reports.
        except Exception:
            return


def _has_custom_part(rv: Variable, model: pm.Model) -> bool:
    nodes = toposort([rv], blockers=[other for other in model.basic_RVs if other is not rv])
    return any(isinstance(getattr(x.op, "base_rv_op", x.op), CustomDistRV | CustomSymbolicDistRV) for x in nodes)


def why_length_is_fixed(rvs: Sequence[Variable], rows: int) -> str:
    """What ties these distributions to their number of rows, as far as their graph shows."""
    for node in toposort(rvs):
        is_mask = isinstance(node.op, AdvancedSubtensor) and any(
            getattr(x, "dtype", None) == "bool" for x in node.inputs[1:]
        )
        if is_mask or isinstance(node.op, Join | Repeat | Reshape):
            before = [shape_of(x) for x in node.inputs if isinstance(x, TensorVariable) and not is_array(x)]
            if rows in shape_of(node.outputs[0]) and not any(rows in shape for shape in before):
                return (
                    "Its rows are laid out by concatenate, repeat, tile, reshape or a mask, which builds their number "
                    "in. If they are independent, index with one entry for each row, as in means[arm]."
                )
        inner = node.op.inner_outputs if isinstance(node.op, CustomSymbolicDistRV) else []
        if any(rows in x.data.shape for x in value_constants(inner)):
            return (
                "The function of its CustomDist holds an array with an entry for each row. If the rows are "
                "independent, pass that array to the CustomDist as a parameter."
            )
    return "Something in it has the model's own length built in, as a time series or a latent value for each row has."


class FiniteCovariates:
    """Which constants of an observed variable's folded graph must be finite. Bounds and masks need not be.

    ``sources`` gives the expression behind each constant.
    """

    def __init__(self, name: str, rvs: Sequence[Variable], sources: Mapping[Variable, Variable]) -> None:
        self._name, self._sources = name, sources
        reached = set(rvs)
        for node in reversed(list(toposort(rvs))):
            if reached.intersection(node.outputs):
                reached.update(_computed_with(node))
        self._constants = [x for x in ancestors(rvs) if x in reached and is_array(x)]

    def check_model(self) -> None:
        for constant in self._constants:
            if (constant.data.size > 1 or constant.name) and not np.isfinite(constant.data).all():
                leaves = self._leaves(constant)
                # Centring turns an infinite value into a missing one.
                if infinite := [x for x in leaves if x.data.size > 1 and np.isinf(x.data).any()]:
                    raise self._error(infinite)
                if np.isinf(constant.data).any():
                    raise self._error(leaves)

    def check_rows(self, constants: Sequence[Variable], columns: list[np.ndarray]) -> list[np.ndarray]:
        """Return ``columns``, the new rows of ``constants``."""
        for constant, column in zip(constants, columns, strict=True):
            if constant in self._constants and not np.isfinite(column).all():
                raise self._error(self._leaves(constant), "infinite or undefined")
        return columns

    def _leaves(self, constant: Variable) -> list[Variable]:
        return [x for x in ancestors([self._sources.get(constant, constant)]) if is_array(x)]

    def _error(self, leaves: Sequence[Variable], fault: str = "infinite") -> ModelError:
        names = [x.name for x in leaves if x.name]
        origin = f", from {listed(names)}" if names else ""
        return ModelError(
            f"A covariate of '{self._name}' has {fault} values{origin}. Drop those rows, or give them finite values."
        )


def _computed_with(node: Apply) -> list[Variable]:
    """The inputs whose values enter arithmetic, as far as the graph shows."""
    if isinstance(node.op, CensoredRV | TruncatedRV | TruncatedNormalRV):
        return node.inputs[:-2]
    if isinstance(node.op, CustomDistRV | CustomSymbolicDistRV | Join) or applies(node, _SELECTING):
        return [x for x in node.inputs if not is_array(x)]
    if applies(node, ps.Add):
        # A table of 0 and -inf rules out some categories in some rows.
        return [x for x in node.inputs if not is_array(x) or x.ndim < 2 or not np.isin(x.data, (0, -np.inf)).all()]
    return node.inputs
