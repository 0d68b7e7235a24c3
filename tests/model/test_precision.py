"""Whatever types a model is written in, it is computed in 64 bits."""

import numpy as np
import pymc as pm
import pymc.dims as pmd
import pytensor
import pytensor.tensor as pt
import pytest
from pytensor.graph import Op
from scipy import special, stats

import pymc_samplesize as pss
from pymc_samplesize.model.graph.to_numpy import Formula
from pymc_samplesize.model.read.likelihood import Likelihood
from small_models import design, linear

FUNCTIONS = {
    "sigmoid": (pt.sigmoid, special.expit),
    "softplus": (pt.softplus, lambda x: np.logaddexp(0, x)),
    "log1mexp": (lambda x: pt.log1mexp(-x), lambda x: np.log1p(-np.exp(-x))),
    "exp": (lambda x: pt.exp(-x), lambda x: np.exp(-x)),
    "gammaln": (pt.gammaln, special.gammaln),
    "cube": (lambda x: x * x * x / 7, lambda x: x**3 / 7),
}
ARM = np.array([0, 1, 0, 1])


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16", "uint64", "float32"])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_small_types_are_evaluated_in_full(name, dtype):
    ours, reference = FUNCTIONS[name]
    x = pt.scalar(dtype=dtype)
    found = Formula([x], [ours(x), ours(pt.constant(8, dtype=dtype))])(8)
    assert found == pytest.approx([reference(8.0)] * 2, rel=1e-13, abs=0)


def test_a_whole_number_in_a_link_function():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("effect", 0, 1) * (1 - pm.math.invlogit(8)), 1, observed=np.zeros(4))
    plan = design(model).sample_size(pss.APVC(0.9))
    assert plan.n == pytest.approx((1 / 0.9**2 - 1) / special.expit(-8) ** 2, rel=1e-5)


@pytest.mark.parametrize("n", [400, 10**7])
def test_single_precision_gives_the_exact_size(n):
    def variance(n):
        return np.linalg.inv(n * np.array([[1, 0.5], [0.5, 0.5]]) + np.eye(2))[1, 1]

    goal = pss.APVC(variance(n - 0.5) ** 0.5)
    with pytensor.config.change_flags(floatX="float32"):
        model = linear(ARM.astype("float32"), as_data=True)
        single = design(model).sample_size(goal).n
        assert pytensor.config.floatX == model["effect"].dtype == "float32"
    assert single == design(linear(ARM.astype(float), as_data=True)).sample_size(goal).n
    assert single == pytest.approx(n, abs=2)


def censored():
    scale = pm.math.exp(pm.Normal("base", 0, 0.25) + pm.Normal("effect", 0, 0.25) * ARM)
    pm.Censored("y", pm.Weibull.dist(2, scale), None, 1.5, observed=[0.5, 1.5, 1.0, 0.25])


def trials():
    p = pm.math.invlogit(pm.Normal("base", 0, 0.25) + pm.Normal("effect", 0, 0.25) * ARM[:2])
    pm.Binomial("y", pm.Data("trials", [10, 10]), p, observed=[3, 4])


def groups():
    pm.modelcontext(None).add_coord("site", range(4))
    sites = pm.Normal("sites", pm.Normal("effect", 0, 1), 0.5, dims="site")
    pm.Normal("y", sites[pm.Data("at", np.arange(8) // 2)], 1, observed=np.zeros(8))


def derived():
    mu = pm.Normal("effect", 0, 0.25) * ARM
    sigma = pm.TruncatedNormal("sigma", 1, 0.125, lower=0.5)
    pm.CustomDist("y", mu, sigma, dist=lambda m, s, size: pt.exp(pm.Normal.dist(m, s, size=size)), observed=np.ones(4))


@pytest.mark.parametrize(
    ("build", "grow", "n"),
    [(censored, None, 10**5), (trials, "trials", 10**7), (derived, None, 10**5), (groups, "site", 12)],
)
def test_both_precisions_simulate_the_same_studies(build, grow, n):
    found = []
    for floatX in ("float32", "float64"):
        with pytensor.config.change_flags(floatX=floatX), pm.Model() as model:
            build()
        found.append(design(model, grow=grow).precision(n, datasets=16)["u2_mean"].item())
    assert found[0] == pytest.approx(found[1], rel=1e-5)


def ordered():
    effect = pm.Normal("effect", [-1, 1], 1, transform=pm.distributions.transforms.ordered)
    pm.Normal("y", effect[1], 1, observed=[0.0])
    return stats.norm.logpdf(0.5 + np.exp(0.5))


def inflated():
    pm.ZeroInflatedPoisson("y", pm.math.invlogit(pm.Normal("effect")), 2, observed=[1])
    return np.log(special.expit(0.5)) + stats.poisson.logpmf(1, 2)


def with_dims():
    pm.modelcontext(None).add_coord("row", [0])
    pmd.Normal("y", pmd.Normal("effect"), 1, observed=pmd.as_xtensor(np.zeros(1, "float32"), dims=("row",)))
    return stats.norm.logpdf(0.5)


def unsigned():
    counts = pm.Data("counts", np.array([200, 100], "uint8"))
    pm.Normal("y", pm.Normal("effect") * counts.sum(), 1, observed=[0.0])
    return stats.norm.logpdf(150)


@pytest.mark.parametrize("build", [ordered, inflated, with_dims, unsigned])
def test_single_precision_likelihoods_are_right_to_double(build):
    with pytensor.config.change_flags(floatX="float32"), pm.Model() as model:
        expected = build()
    likelihood = Likelihood(model, "effect", None)
    assert likelihood(np.full((1, likelihood.parameters.size), 0.5)) == pytest.approx(expected, rel=1e-12)


class Doubled(Op):
    itypes = otypes = (pt.fscalar,)

    def perform(self, node, inputs, outputs):
        outputs[0][0] = np.asarray(2 * inputs[0], "float32")


def test_operations_of_fixed_types_still_get_them():
    with pytensor.config.change_flags(floatX="float32"), pm.Model() as model:
        effect = pm.Normal("effect")
        path = pytensor.scan(
            lambda x, a: x + a, outputs_info=effect, non_sequences=effect, n_steps=3, return_updates=False
        )
        pm.Normal("y", path + Doubled()(effect), 1, observed=np.zeros(3))
    found = Likelihood(model, "effect", None)(np.array([[0.5]]))
    assert found == pytest.approx(stats.norm.logpdf(0.5 * np.array([4, 5, 6])).sum())
