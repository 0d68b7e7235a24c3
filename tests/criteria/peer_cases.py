"""The problems of reference/peers.json, as a user would state them. Run this file to print the table in the manual."""

import json
from functools import cache
from pathlib import Path

import numpy as np
import pymc as pm
from scipy import stats

import pymc_samplesize as pss

REFERENCE = {
    case["id"]: case for case in json.loads((Path(__file__).parents[1] / "reference/peers.json").read_text())["cases"]
}
FLAT = 1e8
NONE = 1e-12


def simulated(model, target="difference", **options):
    return pss.Design(model, target, random_seed=1, progressbar=False, **options)


def known_variances(variances, prior_variances, design_prior=None):
    with pm.Model() as model:
        means = [pm.Normal(f"mu{i}", 0, np.sqrt(v)) for i, v in enumerate(prior_variances)]
        for i, variance in enumerate(variances):
            pm.Normal(f"y{i}", means[i], np.sqrt(variance), observed=[0.0])
        pm.Deterministic("difference", means[0] - means[1])
    return simulated(model, design_prior=design_prior)


@cache
def unknown_variances(shapes, prior_ns):
    with pm.Model() as model:
        taus = [pm.Gamma(f"tau{i}", shape, shape) for i, shape in enumerate(shapes)] * 2
        means = [pm.Normal(f"mu{i}", 0, tau=taus[i] * worth) for i, worth in enumerate(prior_ns)]
        for i, mean in enumerate(means):
            pm.Normal(f"y{i}", mean, tau=taus[i], observed=[0.0])
        pm.Deterministic("difference", means[0] - means[1])
    return simulated(model)


@cache
def t_interval(groups, shape, rate):
    """The usual t interval is the posterior under flat priors for the means and for the log of the precision."""
    with pm.Model() as model:
        tau, means = pm.math.exp(pm.Flat("log_tau")), [pm.Flat(f"mu{i}") for i in range(groups)]
        for i, mean in enumerate(means):
            pm.Normal(f"y{i}", mean, tau=tau, observed=[0.0])
        pm.Deterministic("difference", means[0] - sum(means[1:]))
    truth = {"log_tau": stats.loggamma(shape, loc=-np.log(rate))} | {f"mu{i}": 0 for i in range(groups)}
    return simulated(model, design_prior=truth)


@cache
def proportions(priors, truths=None):
    with pm.Model() as model:
        p = [pm.Beta(f"p{i}", *prior) for i, prior in enumerate(priors)]
        for i, each in enumerate(p):
            pm.Binomial(f"x{i}", 1, each, observed=0)
        pm.Deterministic("difference", p[0] - p[1])
    return simulated(model, design_prior=truths and {f"p{i}": stats.beta(*x) for i, x in enumerate(truths)})


def cost_effectiveness():
    names = ["mu1", "cost1", "mu2", "cost2"]
    with pm.Model() as model:
        x = {name: pm.Flat(name) for name in names}
        for name, sd in zip(names, [4.04, 8700] * 2, strict=True):
            pm.Normal(f"y_{name}", x[name], sd, observed=[0.0])
        pm.Deterministic("difference", 20000 * (x["mu2"] - x["mu1"]) - (x["cost2"] - x["cost1"]))
    with pm.Model() as truth:
        pm.Normal("mu2", 6.5 + 0.75 * (pm.Normal("mu1", 5, 2) - 5), np.sqrt(1.75))
        pm.Normal("cost1", 6000, 1e7**0.5)
        pm.Normal("cost2", 7200, 1e7**0.5)
    return simulated(model, design_prior=truth)


def size(design, criterion):
    return lambda: design().sample_size(criterion, rtol=0.007)


def assurance(design, n, **claim):
    return lambda: design().operating_characteristics(n, pss.Assurance(**claim), datasets=20_000)["assurance"].values


def normal(**options):
    return lambda: pss.NormalDesign(**options)


def bernoulli(*prior, truth=None):
    return lambda: pss.BernoulliDesign(*prior, design_prior=truth and stats.beta(*truth))


def three_goals(ids, design, length, most=0.95):
    goals = (pss.ALC(length), pss.ACC(length), pss.WOC(length, probability=most))
    return {name: size(design, goal) for name, goal in zip(ids.split(), goals, strict=True) if name != "-"}


BRUS = normal(alpha=5, beta=100, prior_n=NONE)
TWO = ((3, 11), (11, 54))
AROUND = {"sigma": 0.3**0.5, "prior_mean": 0.25}
SPREAD = stats.norm(0.25, 0.006**0.5)

EXACT = {
    "nk1": size(normal(sigma=2, prior_sd=0.4**0.5), pss.WOC(0.2)),
    "nk3": size(normal(sigma=2, prior_sd=FLAT), pss.ACC(0.2)),
    "nk4": size(normal(sigma=1, prior_sd=0.1), pss.ALC(0.5)),
    **three_goals("nu_alc_a nu_acc_a nu_mwoc_a", normal(alpha=2, beta=2, prior_n=10), 0.2),
    "p_alc_a": size(bernoulli(10, 2), pss.ALC(0.25, 0.9)),
    "p_alcapprox": size(bernoulli(1, 1), pss.ALC(0.1)),
    "p_acc": size(bernoulli(2, 10), pss.ACC(0.25, 0.9)),
    "as_power": assurance(
        normal(**AROUND, prior_sd=3e7**0.5, design_prior=stats.norm(0.25, 3e-9**0.5)), 100, above=0.15
    ),
    "as_flat": assurance(normal(**AROUND, prior_sd=FLAT, design_prior=SPREAD), 100, above=0.15),
    "as_bug": assurance(normal(**AROUND, prior_sd=0.006**0.5), 100, above=0.15),
    "as_sim_same": assurance(normal(**AROUND, prior_sd=0.006**0.5), 100, above=0.15),
    "rb_norm": size(
        normal(sigma=1, prior_sd=0.2, design_prior=stats.norm(0.3, 0.1)), pss.Assurance(above=0, posterior_prob=0.975)
    ),
    "rb_beta": size(bernoulli(1, 1, truth=(16, 24)), pss.Assurance(above=0.2)),
    **three_goals("brus_n_alc_full brus_n_acc_full brus_n_mwoc_full", BRUS, 2),
    **three_goals("- - brus_n_mwoc80_full", BRUS, 2, 0.8),
    **three_goals("brus_b_alc_full - brus_b_mwocprob_full", bernoulli(0.6, 2.4), 0.2, 0.8),
    **three_goals("brus_b_alc_mbl brus_b_acc_mbl brus_b_mwocprob_mbl", bernoulli(1, 1, truth=(0.6, 2.4)), 0.2, 0.8),
    "bayesassurance_vignette1": assurance(
        normal(sigma=0.104**0.5, prior_sd=FLAT, design_prior=stats.norm(0.25, 0.104e-8**0.5)),
        [100, 110, 120, 130],
        above=0.15,
    ),
}
SIMULATED = {
    **three_goals("nu_mbl_alc nu_mbl_acc nu_mbl_mwoc", lambda: t_interval(1, 2, 2), 0.2),
    "dk1": size(lambda: known_variances([1, 2], [0.1, 0.08]), pss.ALC(0.2)),
    "dk2": size(lambda: known_variances([1, 2], [1e6, 1e6]), pss.ACC(0.2)),
    **three_goals("- de_acc de_mwoc", lambda: unknown_variances((2,), (10, 50)), 0.2),
    **three_goals("de_mbl_alc - -", lambda: t_interval(2, 2, 2), 0.2),
    **three_goals("du_alc du_acc du_mwoc", lambda: unknown_variances((2, 3), (10, 25)), 0.2),
    **three_goals("pd_alc pd_acc -", lambda: proportions(TWO), 0.05),
    **three_goals("pd_mblalc pd_mblacc -", lambda: proportions(((1, 1), (1, 1)), TWO), 0.05),
    "rb_norm2": assurance(
        lambda: known_variances([4, 4], [1, 0.25], {"mu0": stats.norm(0.8, 0.3), "mu1": stats.norm(0, 0.2)}),
        100,
        above=0,
        posterior_prob=0.975,
    ),
    "rb_beta2": assurance(
        lambda: proportions(((1, 1), (1, 1)), ((20, 20), (10, 30))), 60, above=0, posterior_prob=0.975
    ),
    **three_goals("brus_n_alc_mbl brus_n_acc_mbl brus_n_mwoc_mbl", lambda: t_interval(1, 5, 100), 2),
    **three_goals("- - brus_n_mwoc80_mbl", lambda: t_interval(1, 5, 100), 2, 0.8),
    "ohagan_stevens_2001_secondhand": assurance(cost_effectiveness, 285, above=0),
}
# The worst of all outcomes, for a difference of proportions. Simulation cannot show that.
NOT_EXPRESSIBLE = ["pd_woc", "pd_mblwoc", "pd_woc_small", "pd_woc_bug", "pd_woc_bug_mirror"]


def reference(name):
    value = REFERENCE[name]["reference"]
    return value["posterior_probability_95"] if isinstance(value, dict) else value


def _shown(value):
    if isinstance(value, dict):
        value = value["vignette_simulation_at_posterior_probability_95"]
    return ", ".join(f"{x:,}" if isinstance(x, int) else f"{x:.4f}" for x in np.ravel(value).tolist())


if __name__ == "__main__":
    print("| Case | From | Criterion | Theirs | Recomputed | Ours | Route |\n|---|---|---|---|---|---|---|")
    for name, case in REFERENCE.items():
        found = (EXACT | SIMULATED).get(name, lambda: None)()
        ours = "cannot express" if found is None else _shown(getattr(found, "n", found))
        source = (
            f"{case['peer']} `{case['function']}`"
            if "peer" in case
            else "Brus"
            if "Brus" in case["source"]
            else "bayesassurance vignette"
        )
        theirs, route = (
            _shown(case.get("peer_result", case.get("published"))),
            "exact" if name in EXACT else "simulated" * (found is not None),
        )
        print(
            f"| `{name}` | {source} | {case.get('criterion', 'assurance')} | {theirs} | "
            f"{_shown(reference(name))} | {ours} | {route} |",
            flush=True,
        )
