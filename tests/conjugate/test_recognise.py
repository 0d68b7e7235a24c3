from functools import partial

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import pytest
from pymc.distributions import transforms
from scipy import stats

import pymc_samplesize as pss
from pymc_samplesize.model.read.recognise import recognise

Y = np.array([1, 0, 1, 1])
X = np.array([1.0, 2.0, 0.5, 1.0])
poisson, bernoulli, normal, exponential = (
    partial(likelihood, "y", observed=Y) for likelihood in (pm.Poisson, pm.Bernoulli, pm.Normal, pm.Exponential)
)


def rate(**options):
    return pm.Gamma("t", 9, 3, **options)


def share(**options):
    return pm.Beta("t", 3, 9, **options)


def variance():
    return pm.InverseGamma("s", 6, 50)


def build(write):
    with pm.Model(coords={"row": range(4)}) as model:
        write()
    return model


POISSON, BERNOULLI = pss.PoissonDesign(9, 3), pss.BernoulliDesign(3, 9)
KNOWN = pss.NormalDesign(sigma=5, prior_sd=2, prior_mean=30)
UNKNOWN = pss.NormalDesign(alpha=6, beta=50, prior_n=4, prior_mean=30)
CONJUGATE = {
    "poisson": (lambda: poisson(rate()), POISSON),
    "gamma by moments": (lambda: poisson(pm.Gamma("t", mu=3, sigma=1)), POISSON),
    "exponential prior": (lambda: poisson(pm.Exponential("t", 3)), pss.PoissonDesign(1, 3)),
    "exponential prior by scale": (lambda: poisson(pm.Exponential("t", scale=4)), pss.PoissonDesign(1, 0.25)),
    "data hyperparameters": (lambda: poisson(pm.Gamma("t", pm.Data("a", 9), pm.Data("b", 3.0))), POISSON),
    "indexed hyperparameters": (
        lambda: poisson(pm.Gamma("t", (h := pm.Data("h", [9, 3]))[0], h[1])),
        POISSON,
    ),
    "dims": (lambda: poisson(rate(), dims="row", observed=pm.Data("seen", Y, dims="row")), POISSON),
    "float data": (lambda: poisson(rate(), observed=pm.Data("seen", 1.0 * Y)), POISSON),
    "shape of data": (lambda: poisson(rate(), observed=(y := pm.Data("seen", Y)), shape=y.shape), POISSON),
    "pandas": (lambda: poisson(rate(), observed=pd.Series(Y)), POISSON),
    "initval": (lambda: poisson(rate(initval=2)), POISSON),
    "no transform": (lambda: poisson(rate(default_transform=None)), POISSON),
    "deterministics": (
        lambda: [poisson(pm.Deterministic("m", t := rate())), pm.Deterministic("d", 2 * t)],
        POISSON,
    ),
    "exponential": (lambda: exponential(rate()), pss.ExponentialDesign(9, 3)),
    "exponential by scale": (lambda: exponential(scale=1 / rate()), pss.ExponentialDesign(9, 3)),
    "bernoulli": (lambda: bernoulli(share()), BERNOULLI),
    "beta by nu": (lambda: bernoulli(pm.Beta("t", mu=0.25, nu=12)), BERNOULLI),
    "beta by sigma": (lambda: bernoulli(pm.Beta("t", mu=0.25, sigma=stats.beta(3, 9).std())), BERNOULLI),
    "uniform": (lambda: bernoulli(pm.Uniform("t", 0, 1)), pss.BernoulliDesign(1, 1)),
    "binomial": (lambda: pm.Binomial("y", 20, share(), observed=3), BERNOULLI),
    "binomial by data": (
        lambda: pm.Binomial("y", pm.Data("n", 20), share(), observed=pm.Data("k", 3)),
        BERNOULLI,
    ),
    "known sigma": (lambda: normal(pm.Normal("t", 30, 2), 5), KNOWN),
    "known tau": (lambda: normal(pm.Normal("t", 30, tau=0.25), tau=pm.Data("tau", 0.04)), KNOWN),
    "variance": (lambda: normal(pm.Normal("t", 30, pt.sqrt((s := variance()) / 4)), s**0.5), UNKNOWN),
    "variance by tau": (lambda: normal(pm.Normal("t", 30, tau=4 / (s := variance())), tau=1 / s), UNKNOWN),
    "stored sigma": (
        lambda: normal(pm.Normal("t", 30, (s := pm.Deterministic("sd", pt.sqrt(variance()))) / 2), s),
        UNKNOWN,
    ),
    "precision": (lambda: normal(pm.Normal("t", 30, tau=4 * (s := pm.Gamma("s", 6, 50))), tau=s), UNKNOWN),
}

LOOKALIKES = {
    "exposure": lambda: poisson(rate() * X),
    "scalar exposure": lambda: poisson(rate() * 1.000001),
    "placeholder exposure": lambda: poisson(rate() * pm.Data("x", np.ones(4))),
    "offset": lambda: poisson(rate() + 1e-9),
    "clipped": lambda: poisson(pt.clip(rate(), 0, 1e40)),
    "log link": lambda: poisson(pt.exp(rate())),
    "unused parameter": lambda: [rate(), poisson(2.0)],
    "truncated rows": lambda: pm.Truncated("y", pm.Poisson.dist(rate()), upper=9, observed=Y),
    "truncated prior": lambda: poisson(pm.Truncated("t", pm.Gamma.dist(9, 3), upper=4)),
    "censored": lambda: pm.Censored("y", pm.Exponential.dist(rate()), None, 3, observed=X),
    "zero inflated": lambda: pm.ZeroInflatedPoisson("y", 0.9, rate(), observed=Y),
    "second observed": lambda: [poisson(t := rate()), pm.Poisson("z", t, observed=Y)],
    "no observed": rate,
    "potential": lambda: [poisson(t := rate()), pm.Potential("tilt", -t)],
    "missing values": lambda: poisson(rate(), observed=np.array([1, np.nan, 2])),
    "scaled likelihood": lambda: poisson(rate(), total_size=100),
    "bounded transform": lambda: poisson(rate(default_transform=transforms.Interval(1, 4))),
    "added transform": lambda: poisson(rate(transform=transforms.log)),
    "positive mean": lambda: normal(pm.Normal("t", transform=transforms.log), 1),
    "bounded uniform": lambda: bernoulli(pm.Uniform("t", 0, 1, default_transform=transforms.Interval(0, 0.5))),
    "hyperprior": lambda: poisson(pm.Gamma("t", pm.Exponential("a", 1), 3)),
    "unnamed hyperprior": lambda: poisson(pm.Gamma("t", pm.Exponential.dist(1), 3)),
    "prior from the rows": lambda: poisson(pm.Gamma("t", (y := pm.Data("seen", Y)).mean(), 3), observed=y),
    "half normal prior": lambda: poisson(pm.HalfNormal("t")),
    "inverse gamma rate": lambda: poisson(pm.InverseGamma("t", 9, 3)),
    "gamma on the scale": lambda: exponential(scale=rate()),
    "derived target": lambda: [poisson(r := pm.Gamma("r", 9, 3)), pm.Deterministic("t", 1 / r)],
    "column of rows": lambda: poisson(rate(), observed=Y[:, None]),
    "table of rows": lambda: poisson(rate(), observed=Y.reshape(2, 2)),
    "vector parameter": lambda: poisson(rate(shape=4)),
    "logit_p": lambda: bernoulli(logit_p=share()),
    "complement": lambda: bernoulli(1 - share()),
    "narrow uniform": lambda: bernoulli(pm.Uniform("t", 0, 0.5)),
    "binomial rows": lambda: pm.Binomial("y", 20, share(), observed=Y),
    "geometric": lambda: pm.Geometric("y", share(), observed=Y + 1),
    "shifted mean": lambda: normal(pm.Normal("t") + 1e-6, 1),
    "slope": lambda: normal(pm.Normal("t") * X, 1),
    "per-row sigma": lambda: normal(pm.Normal("t"), X),
    "sigma from the mean": lambda: normal(t := pm.Normal("t"), abs(t)),
    "log normal": lambda: pm.LogNormal("y", pm.Normal("t"), 1, observed=X),
    "unscaled mean prior": lambda: normal(pm.Normal("t", 0, 10), pt.sqrt(variance())),
    "mean prior scaled by variance": lambda: normal(pm.Normal("t", 0, s := variance()), pt.sqrt(s)),
    "mean prior centred on variance": lambda: normal(pm.Normal("t", s := variance(), s**0.5), s**0.5),
    "inverse gamma on sigma": lambda: normal(pm.Normal("t", 0, s := variance()), s),
    "gamma on variance": lambda: normal(pm.Normal("t", 0, s := pm.Gamma("s", 6, 50) ** 0.5), s),
    "variance as target": lambda: normal(pm.Normal("m", 0, s := pm.InverseGamma("t", 6, 50) ** 0.5), s),
}


@pytest.mark.parametrize("name", CONJUGATE)
def test_conjugate_models_plan_as_their_closed_form(name):
    write, expected = CONJUGATE[name]
    design = pss.Design(build(write), "t", engine="exact")
    for criterion in pss.VPVC(0.0013), pss.Precision(0.013, relative=True):
        plan = design.sample_size(criterion)
        assert plan.sizes == {"y": expected.sample_size(criterion).n}
    assert (plan.target, plan.unit) == ("t", "trials of y" if "binomial" in name else "rows of y")


@pytest.mark.filterwarnings("ignore::pymc.exceptions.ImputationWarning", "ignore:invalid value.*cast")
@pytest.mark.parametrize("name", LOOKALIKES)
def test_lookalikes_are_not_recognised(name):
    assert recognise(build(LOOKALIKES[name]), "t", None) is None


def test_nested_names():
    with pm.Model("site") as model:
        poisson(rate())
    assert pss.Design(model, "site::t", design_prior=None, engine="exact", random_seed=1).sample_size(
        pss.APVC(1)
    ).sizes == {"site::y": 1}


@pytest.mark.parametrize(
    "design_prior",
    [{"s": stats.lognorm(1)}, {"t": 3}, {"sd": 2}, {"s": -1}, {"s": [1, 2]}, "posterior", pm.Model()],
)
def test_other_design_priors_are_not_recognised(design_prior):
    assert recognise(build(CONJUGATE["stored sigma"][0]), "t", design_prior) is None


def test_a_precision_is_stated_on_its_own_scale():
    model, criterion = build(CONJUGATE["precision"][0]), pss.VPVC(0.1)
    for precision, spread in [(0.25, 4), (pm.Gamma.dist(7, 20), stats.invgamma(7, scale=20))]:
        expected = pss.NormalDesign(alpha=6, beta=50, prior_n=4, design_prior={"variance": spread})
        design = pss.Design(model, "t", design_prior={"s": precision}, engine="exact", random_seed=1)
        assert design.sample_size(criterion).n == expected.sample_size(criterion).n
    studies = design.simulate(10**6, datasets=3, truth={"s": 0.01})
    assert (studies.prior["s"] == 0.01).all()
    np.testing.assert_allclose(studies.posterior_summary["variance"], 100 / 10**6, rtol=0.01)


def test_advice_uses_the_names_and_scales_of_the_model():
    model = build(lambda: normal(pm.Normal("t", 0, tau=(s := pm.Gamma("s", 0.001, 0.004))), tau=s))
    with pytest.raises(pss.Unreachable, match=r'design_prior=\{"s": 0.25\}'):
        pss.Design(model, "t", design_prior=None, engine="exact", random_seed=1).sample_size(pss.APVC(0.1))
    plan = pss.Design(model, "t", design_prior={"s": 0.25}, engine="exact", random_seed=1).sample_size(pss.APVC(0.1))
    assert plan.n == next(n for n in range(3, 999) if (0.004 + 2 * n) / ((n / 2 - 0.999) * (1 + n)) < 0.01)
