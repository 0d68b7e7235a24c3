import json
from pathlib import Path

import pytest
from scipy import stats

import pymc_samplesize as pss

CASES = json.loads((Path(__file__).parents[1] / "reference" / "closed_forms.json").read_text())["cases"]


def design_for(case):
    prior = case["prior"]
    if case["family"] == "normal_known":
        return pss.NormalDesign(sigma=prior["sigma"], prior_sd=prior["tau"])
    if case["family"] == "normal":
        return pss.NormalDesign(alpha=prior["alpha"], beta=prior["beta"], prior_n=prior["lam"])
    design_prior = stats.gamma(prior["da"], scale=1 / prior["db"]) if "da" in prior else None
    return getattr(pss, f"{case['family'].title()}Design")(prior["a"], prior["b"], design_prior=design_prior)


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case['family']}-{case['eps']}")
def test_reference_case(case):
    design, eps = design_for(case), case["eps"]
    plan = design.sample_size(pss.VPVC(eps))
    assert plan.n == case["n_vpvc_k2"]
    assert plan.n_apvc == design.sample_size(pss.APVC(eps)).n == case["n_apvc"]

    at_n = design.precision(plan.n)
    mean_v, sd_v = design._family.v_moments()
    figures = {
        "mean_u2_at_n_vpvc": at_n.u2_mean.item(),
        "sd_u2_at_n_vpvc": at_n.u2_sd.item(),
        "success_at_n_vpvc": plan.success_probability,
        "mean_v": mean_v,
        "gamma": sd_v / mean_v,
        "n_asymptotic_k2": (mean_v + 2 * sd_v) / eps**2,
    }
    assert figures == pytest.approx({name: case[name] for name in figures}, rel=1e-8, abs=0)
