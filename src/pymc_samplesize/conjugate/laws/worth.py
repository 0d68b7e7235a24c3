"""The worth of each conjugate prior in observations: the expected ratio of its information to one observation's."""

import math

from pymc_samplesize.conjugate.families.base import Family
from pymc_samplesize.conjugate.families.bernoulli import Bernoulli
from pymc_samplesize.conjugate.families.exponential import Exponential
from pymc_samplesize.conjugate.families.normal import KnownSigma, UnknownSigma
from pymc_samplesize.conjugate.families.poisson import Poisson


def worth_of(family: Family) -> float:
    """Each integral has a closed form. Where a shape is below 1, it is minus infinity."""
    if isinstance(family, KnownSigma):
        return family.prior_n
    if isinstance(family, UnknownSigma):
        variance, freedom = family.design[family.nuisance], 2 * family.alpha
        noise = variance.moments()[0]
        if family.by_precision:
            noise = 1 / noise if variance.fixed else variance.beta / max(variance.alpha - 1, 1e-300)
        return (freedom + 1) / (freedom + 3) * family.alpha * family.prior_n / family.beta * noise
    assert isinstance(family, Bernoulli | Exponential | Poisson)
    a, b = family.alpha, family.beta
    if isinstance(family, Exponential):
        return a - 1
    if min(a, b if isinstance(family, Bernoulli) else 1) < 1:
        return -math.inf
    return b * (a > 1) + a * (b > 1 and isinstance(family, Bernoulli))
