"""A Beta or Gamma value for each row, which its Binomial or Poisson outcome absorbs in closed form."""

import math
from collections.abc import Collection

import pymc as pm
import pytensor.scalar as ps
from pytensor.graph import Variable
from pytensor.tensor import TensorVariable

from pymc_samplesize.model.graph.private import is_default_transform
from pymc_samplesize.model.graph.tools import among, applies


def marginal_of(outcome: Variable, latent: Variable) -> Variable | None:
    """The distribution of ``outcome`` without ``latent``, if they are such a pair."""
    node, prior = outcome.owner, latent.owner
    pair = getattr(node.op, "name", None), getattr(prior.op, "name", None)
    if pair not in (("binomial", "beta"), ("poisson", "gamma")) or latent.type.shape != outcome.type.shape:
        return None
    *trials, mean = node.op.dist_params(node)
    factors = list(mean.owner.inputs) if applies(mean.owner, ps.Mul) and not trials else [mean]
    others = [x for x in factors if x is not latent]
    if len(others) != len(factors) - 1 or among([latent], [*others, *trials]):
        return None
    first, second = prior.op.dist_params(prior)
    if trials:
        return pm.BetaBinomial.dist(n=trials[0], alpha=first, beta=second, shape=outcome.type.shape)
    return pm.NegativeBinomial.dist(mu=math.prod(others, start=first * second), alpha=first, shape=outcome.type.shape)


def collapsible(model: pm.Model, kept: Collection[Variable]) -> list[str]:
    """The variables of that kind on which nothing else depends, and none of ``kept``."""
    found = []
    for rv in model.free_RVs:
        if not isinstance(rv, TensorVariable) or not rv.ndim or None in rv.type.shape or rv.type.shape[0] < 2:
            continue
        users = [x for x in (*model.basic_RVs, *model.potentials) if x is not rv and among([rv], [x])]
        is_private = len(users) == 1 and users[0] in model.observed_RVs and not among([rv], list(kept))
        is_plain = is_private and is_default_transform(model.rvs_to_transforms[rv], rv)
        if is_plain and len(model.free_RVs) > 1 and marginal_of(users[0], rv) is not None:
            found.append(rv.name)
    return found
