"""Each public call, in turn, on one design."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pymc as pm
from scipy import stats

import pymc_samplesize as pss
from meters import timed


def _trial(rows):
    rng = np.random.default_rng(0)
    with pm.Model() as model:
        rate = pm.math.exp(
            pm.Normal("base", 1, pm.Data("spread", 0.3)) + pm.Normal("effect") * pm.Data("arm", np.resize([0, 1], rows))
        )
        pm.Poisson("y", rate, observed=rng.poisson(2.7, rows))
    return model


def _variants(sd, seed):
    with pm.Model() as model:
        pm.Poisson("y", np.exp(pm.Normal("level", shape=3))[pm.Data("arm", [0, 1, 2])], observed=[1, 1, 1])
    return pss.Design(model, "level", design_prior={"level": [1, 1, 1 + 3 * sd]}, random_seed=seed, progressbar=False)


def _doses(seed):
    with pm.Model() as model:
        log_rate = pm.Normal("base", 1, 0.3) + pm.Normal("effect", 0, 0.5) * pm.Data("dose", [0.0, 1.0])
        pm.Poisson("y", np.exp(log_rate), observed=[1, 1])
    return pss.Design(model, "effect", random_seed=seed, progressbar=False)


def _survival(sd, seed):
    with pm.Model() as model:
        hazard = np.exp(pm.Normal("base", -3, 0.3) + pm.Normal("effect") * pm.Data("arm", [0, 1]))
        pm.Censored("months", pm.Exponential.dist(hazard), None, 36, observed=[9.0, 9.0])
    options = {"design_prior": {"effect": -5 * sd}, "accrual": pss.Accrual(24, follow_up=12)}
    return pss.Design(model, "effect", random_seed=seed, progressbar=False, **options)


def _attempt(call):
    """The seconds, or the name of the refusal."""
    try:
        return timed(call)[0]
    except (pss.OutOfTime, pss.Unreachable, pss.ModelError) as error:
        return type(error).__name__


def seconds(n, closed_form, seed):
    sd = 1.2 / n**0.5 if not closed_form else 1.6 / n**0.5
    if closed_form:
        made, design = timed(
            pss.PoissonDesign, 6.25, 2.5, design_prior=stats.gamma(2.7**2 / sd**2, scale=sd**2 / 2.7), random_seed=seed
        )
        name, claim, grid, data = (
            "rate",
            pss.Assurance(above=2.7 - 3 * sd),
            {"prior_sd": [0.5, 1]},
            np.random.default_rng(0).poisson(2.7, n),
        )
    else:
        options = {"design_prior": {"effect": 3 * sd}, "arms": "arm", "random_seed": seed, "progressbar": False}
        made, design = timed(pss.Design, _trial(2), "effect", **options)
        name, claim, grid = "base", pss.Assurance(above=0), {"spread": [0.2, 0.4]}
    found = {"the design": made}
    found["`sample_size(VPVC)`, the first call"], plan = timed(design.sample_size, pss.VPVC(sd))
    with TemporaryDirectory() as folder:
        calls = {
            "`print(plan)`": lambda: str(plan),
            "`sample_size(ALC)`": lambda: design.sample_size(pss.ALC(4 * sd)),
            "`sample_size(Assurance)`": lambda: design.sample_size(claim),
            "`precision`": lambda: design.precision(n),
            "`simulate`": lambda: design.simulate(n),
            "`study`": lambda: design.study(n),
            "`success_rate`": lambda: design.success_rate(n, sd),
            "`operating_characteristics`": lambda: design.operating_characteristics(n, claim),
            "`achievable`": lambda: design.achievable(n),
            "`smallest_effect`": lambda: design.smallest_effect(n, claim),
            "`sequential`, 5 looks": lambda: design.sequential(claim, np.arange(1, 6) * (n // 5)),
            "`coverage`": lambda: design.coverage(n),
            "`sensitivity`, 2 cells": lambda: design.sensitivity(pss.VPVC(sd), grid),
            "`robustness`, 9 values": lambda: design.robustness(pss.VPVC(sd), {name: np.linspace(0.5, 1.5, 9)}),
            "`transition`, 8 plans": lambda: design.transition({name: 1.0}, [sd]),
            "`sample_size(alpha=)`": lambda: design.sample_size(claim, alpha=0.025, rtol=0.03),
            "`sample_size(looks=, alpha=)`": lambda: design.sample_size(claim, looks=2, alpha=0.025, rtol=0.03),
            "`sample_size(InformationGain)`": lambda: design.sample_size(pss.InformationGain(np.log(1 / sd))),
            "`prior_ess`": design.prior_ess,
            "`plan.plot`": plan.plot,
            "`plan.report`": lambda: plan.report(Path(folder) / "plan.html"),
            "`plan.to_netcdf`": lambda: plan.to_netcdf(Path(folder) / "plan.nc"),
            "`load`": lambda: pss.load(Path(folder) / "plan.nc"),
        }
        if closed_form:
            calls |= {"`check`": lambda: design.check(data), "`track`": lambda: design.track(data)}
        else:
            pilot = _trial(min(n, 5000))
            idata = pm.sample(model=pilot, chains=2, random_seed=seed, quiet=True)
            calls |= {
                "`sample_size(cost=)`": lambda: design.sample_size(pss.VPVC(sd), cost={0: 1, 1: 3}),
                "`sample_size(BayesFactor)`": lambda: design.sample_size(pss.BayesFactor(10), rtol=0.03),
                "`operating_characteristics`, 2 scenarios": lambda: design.operating_characteristics(
                    n, claim, truth={"null": {"effect": 0}, "hoped": {}}
                ),
                "`drift`, 3 values": lambda: design.drift(n, claim, {"base": [0.8, 1, 1.2]}),
                "`sample_size(Best)`": lambda: _variants(sd, seed).sample_size(pss.Best(), rtol=0.03),
                "`sample_size(ExpectedLoss)`": lambda: _variants(sd, seed).sample_size(
                    pss.ExpectedLoss(sd / 10), rtol=0.03
                ),
                "`sample_size(choose=)`, 200 doses": lambda: _doses(seed).sample_size(
                    pss.VPVC(sd), choose={"dose": np.linspace(0, 1, 200)}
                ),
                "`sequential` with `Accrual`, 2 looks": lambda: _survival(sd, seed).sequential(
                    pss.Assurance(below=0), [0.5, 1], n=n, datasets=512
                ),
                "`check`": lambda: pss.check(pilot, idata, "effect"),
                "`from_pilot` and a plan": lambda: pss.Design.from_pilot(
                    pilot, idata, "effect", progressbar=False
                ).sample_size(pss.VPVC(sd / 2)),
            }
        return found | {label: _attempt(call) for label, call in calls.items()}
