import doctest
import subprocess
import sys

import numpy as np
import preliz as pz
import pymc as pm
import pytest
from scipy import stats

import pymc_samplesize as pss
from pymc_samplesize import advice
from pymc_samplesize.conjugate.laws.variance import ExactLaw
from pymc_samplesize.designs import closed_form

DESIGNS = {
    "poisson": lambda **options: pss.PoissonDesign(6.25, 2.5, **options),
    "bernoulli": lambda **options: pss.BernoulliDesign(2, 5, **options),
    "exponential": lambda **options: pss.ExponentialDesign(5, 10, **options),
    "known": lambda **options: pss.NormalDesign(sigma=3, prior_sd=2, prior_mean=1, **options),
    "unknown": lambda **options: pss.NormalDesign(alpha=9, beta=20, prior_n=2, prior_mean=1, **options),
}


def pasted(text):
    line = next(line for line in text.splitlines() if "design_prior={" in line)
    return eval(f"dict({line})")


def test_docstring_examples():
    assert doctest.testmod(closed_form) == (0, 8)


def test_a_plan_imports_no_heavy_library():
    script = (
        "import sys, pymc_samplesize as pss\n"
        "print(pss.BernoulliDesign(1, 1, design_prior=0.2).sample_size(pss.Precision(0.01)))\n"
        "print(sorted({'pymc', 'pytensor', 'jax', 'xarray', 'scipy.stats'} & set(sys.modules)))"
    )
    output = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert output.startswith("Sample size: n = ")
    assert output.endswith("[]\n")


@pytest.mark.parametrize("name", DESIGNS)
def test_simulated_studies_follow_the_exact_law(name):
    design, size = DESIGNS[name](random_seed=1), 100_000
    fits = design.simulate(12, datasets=size).posterior_summary
    exact = design.precision(12).u2_mean.item()
    for values in fits["variance"], (fits["truth"] - fits["mean"]) ** 2:
        assert values.mean() == pytest.approx(exact, abs=4 * values.std().item() / size**0.5 + 1e-12)
    for relative in False, True:
        values = fits["variance"] / fits["mean"] ** (2 * relative)
        bound = 1.001 * values.median().item()
        chance = ExactLaw(design._family, np.array([12.0]), relative).below(bound).item()
        assert chance == pytest.approx((values < bound).mean().item(), abs=2 / size**0.5)


@pytest.mark.parametrize("name", DESIGNS)
def test_more_studies_extend_fewer(name):
    few, many = (DESIGNS[name](random_seed=3).simulate(40, datasets=size) for size in (5, 300))
    assert few.equals(many.isel(draw=slice(5)))
    assert not few.equals(DESIGNS[name](random_seed=4).simulate(40, datasets=5))


def test_truth_fixes_only_what_it_names():
    prior = DESIGNS["unknown"]().simulate(5, truth={"mean": 7}).prior
    assert (prior["mean"] == 7).all()
    assert prior["variance"].std() > 0


def test_plan_keeps_its_simulations():
    plan = DESIGNS["poisson"](random_seed=1).sample_size(pss.VPVC(0.1))
    assert plan.simulations.posterior_summary.attrs["n"] == plan.n == plan.sizes["y"]


@pytest.mark.parametrize(
    ("name", "forms"),
    [
        ("poisson", [stats.gamma(25, scale=0.1), pz.Gamma(mu=2.5, sigma=0.5), pm.Gamma.dist(25, 10)]),
        ("exponential", [stats.expon(scale=0.5), pz.Exponential(2), {"rate": pm.Exponential.dist(2)}]),
        ("bernoulli", [stats.beta(a=3, b=9), pz.Beta(3, 9), pm.Beta.dist(mu=0.25, nu=12)]),
        ("bernoulli", [stats.beta(1, 1), stats.uniform(), pz.Uniform(0, 1), pm.Uniform.dist(0, 1)]),
        ("bernoulli", [0.25, np.float32(0.25), np.array(0.25), {"p": 0.25}]),
        ("known", [stats.norm(9, 2), pz.Normal(9, 2), pm.Normal.dist(9, tau=0.25)]),
        ("unknown", [stats.invgamma(5, scale=3), pz.InverseGamma(5, 3), pm.InverseGamma.dist(5, 3)]),
    ],
)
def test_forms_of_a_design_prior_agree(name, forms):
    criterion = pss.Precision(0.02, 0.8, relative=name == "known")
    sizes = {DESIGNS[name](design_prior=form).sample_size(criterion).n for form in forms}
    assert len(sizes) == 1
    assert sizes != {DESIGNS[name]().sample_size(criterion).n}


@pytest.mark.parametrize(
    ("name", "design_prior"),
    [
        ("poisson", stats.lognorm(1)),
        ("poisson", stats.gamma(2, loc=1)),
        ("poisson", stats.gamma([1, 2])),
        ("poisson", pz.Gamma()),
        ("poisson", pm.HalfNormal.dist()),
        ("poisson", pm.Gamma.dist(pm.Exponential.dist(1), 1)),
        ("poisson", [1, 2]),
        ("bernoulli", stats.uniform(0, 0.5)),
        ("bernoulli", pz.Gamma(1, 1)),
        ("unknown", {"mean": 1}),
    ],
)
def test_other_design_priors_are_sent_to_simulation(name, design_prior):
    with pytest.raises(pss.ModelError, match=r"pss\.Design"):
        DESIGNS[name](design_prior=design_prior)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: pss.PoissonDesign(0, 1), "alpha must be greater than 0"),
        (lambda: pss.PoissonDesign(1, 1, design_prior=-2), "rate must be greater than 0"),
        (lambda: pss.BernoulliDesign(1, 1, design_prior=30), "p must lie strictly between"),
        (lambda: pss.BernoulliDesign(1, 1).simulate(5, truth={"theta": 0.5}), "Use 'p'"),
        (lambda: pss.NormalDesign(sigma=1, alpha=3), "given sigma, alpha"),
        (lambda: DESIGNS["unknown"](design_prior=2), "Say which parameter"),
        (lambda: pss.NormalDesign(alpha=0.001, beta=0.001, prior_n=1).simulate(5), "'variance' overflow"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


@pytest.mark.parametrize(("alpha", "criterion", "moment"), [(1, pss.APVC(0.1), "mean"), (2, pss.VPVC(0.1), "SD")])
def test_infinite_moments_are_refused_with_a_line_that_works(alpha, criterion, moment):
    priors = {"alpha": alpha, "beta": 1, "prior_n": 1}
    with pytest.raises(pss.Unreachable, match=f"'variance' has alpha={alpha}, so the {moment}") as refusal:
        pss.NormalDesign(**priors).sample_size(criterion)
    assert 30 < pss.NormalDesign(**priors, **pasted(str(refusal.value))).sample_size(criterion).n < 300
    assert (pss.NormalDesign(**priors).sample_size(pss.Precision(0.1)).n_apvc is None) == (alpha <= 1)


@pytest.mark.parametrize("name", ["known", "unknown"])
def test_relative_average_for_a_normal_mean_is_refused(name):
    with pytest.raises(pss.Unreachable, match="close to 0"):
        DESIGNS[name]().sample_size(pss.APVC(0.1, relative=True))


@pytest.mark.parametrize("criterion", [pss.APVC(0.05), pss.VPVC(0.05), pss.Precision(0.05)])
@pytest.mark.parametrize(
    "make",
    [
        lambda **options: pss.PoissonDesign(0.001, 0.001, **options),
        lambda **options: pss.ExponentialDesign(0.001, 0.001, **options),
        lambda **options: pss.BernoulliDesign(0.001, 0.001, **options),
        lambda **options: pss.NormalDesign(alpha=0.001, beta=0.001, prior_n=0.001, **options),
    ],
)
def test_a_nearly_improper_design_prior_never_passes_quietly(make, criterion):
    try:
        text = str(make().sample_size(criterion))
    except pss.Unreachable as refusal:
        text = str(refusal)
    assert "Do not rely on this result" in text
    plan = make(**pasted(text)).sample_size(criterion)
    assert 90 < plan.n < 500
    assert "drives n" not in str(plan)


def test_a_vague_prior_is_named_and_an_informed_one_is_not():
    plan = pss.ExponentialDesign(1, 0.01).sample_size(pss.VPVC(1))
    assert "The prior of 'rate' drives n" in plan.notes[0]
    assert pasted(plan.notes[0]) == {"design_prior": {"rate": 69.31}}
    assert DESIGNS["poisson"]().sample_size(pss.VPVC(0.1)).notes == ()


@pytest.mark.parametrize("criterion", [pss.VPVC(0.01), pss.Precision(0.01)])
def test_past_max_n_gives_the_size_needed_and_an_eps_that_fits(criterion):
    design = DESIGNS["poisson"]()
    n = design.sample_size(criterion).n
    assert design.sample_size(criterion, max_n=n).n == n
    with pytest.raises(pss.Unreachable, match=advice.about(n)):
        design.sample_size(criterion, max_n=n - 1)
    with pytest.raises(pss.Unreachable) as refusal:
        design.sample_size(criterion, max_n=1000)
    eps = float(str(refusal.value).split("best eps is about ")[1].split(". ")[0])
    assert design.sample_size(type(criterion)(eps)).n == pytest.approx(1000, rel=0.01)


def test_prior_that_passes_alone_and_fails_after_a_few_rows():
    plan = pss.PoissonDesign(0.2, 1).sample_size(pss.VPVC(0.46))
    assert plan.n == 4
    assert advice.prior_suffices() in plan.notes
