"""Chosen shares, against the locally D-optimal designs of the R package DoseFinding 1.4.1 and against theory."""

import bambi as bmb
import numpy as np
import pandas as pd
import pymc as pm
import pytest

import pymc_samplesize as pss
from small_models import design, linear


def slopes(dose, ed50, hill):
    """Of a sigmoid Emax curve, up to factors that do not change a design's efficiency."""
    ratio = (np.asarray(dose, float) / ed50).clip(1e-12)
    rise = ratio**hill / (1 + ratio**hill)
    return np.array([1 + 0 * rise, rise, rise * (1 - rise), rise * (1 - rise) * np.log(ratio)])


@pytest.mark.parametrize(
    ("ed50", "hill", "candidates", "doses", "weights"),
    [
        (25, 1, np.linspace(0, 150, 25), [0, 18.75, 150], [1 / 3] * 3),
        (40, 3, np.linspace(0, 100, 41), [0, 25, 27.5, 50, 100], [0.249514, 0.151607, 0.100083, 0.248901, 0.249893]),
    ],
)
def test_d_optimal_doses(ed50, hill, candidates, doses, weights):
    with pm.Model() as model:
        power = 1 if hill == 1 else pm.LogNormal("hill", 1, 0.5)
        dose, half = pm.Data("dose", [0.0, 50, 100]), pm.LogNormal("ed50", 3.5, 0.7)
        rise = pm.math.sigmoid(power * np.log((dose + 1e-9) / half))
        pm.Normal("y", pm.Normal("e0") + pm.Normal("emax", 1, 1) * rise, 0.2, observed=np.zeros(3))
    truth = {"e0": 0, "emax": 1, "ed50": ed50} | ({} if hill == 1 else {"hill": hill})
    size = len(truth)
    plan = design(model, list(truth), design_prior=truth).sample_size(
        pss.InformationGain(4.2 * size), choose={"dose": candidates}, rtol=0.02
    )

    def volume(doses, weights):
        x = slopes(doses, ed50, hill)[:size]
        return np.linalg.det(x * weights @ x.T) ** (1 / size)

    efficiency = volume(candidates, plan.candidates["count"].values / plan.n) / volume(doses, weights)
    assert efficiency > 0.98
    assert len(plan.allocation) <= len(doses) + 2 and sum(plan.allocation.values()) == plan.n
    equal = volume(candidates, 1 / len(candidates)) / volume(doses, weights)
    assert plan.saving == pytest.approx(1 - equal, abs=0.06)


def test_a_slope_among_200_candidates_at_unequal_prices(tmp_path):
    study = design(linear([0.0, 1.0], prior_sd=100, as_data=True))
    plan = study.sample_size(pss.APVC(0.1), choose={"x": np.linspace(0, 1, 200)}, cost=lambda x: (1 + x) ** 2)
    # The two ends, in inverse proportion to the roots of their prices.
    assert plan.allocation == pytest.approx({"x=0": 300, "x=1": 150}, rel=0.04)
    assert plan.cost == pytest.approx(900, rel=0.02)
    plan.to_netcdf(tmp_path / "plan.nc")
    loaded = pss.load(tmp_path / "plan.nc")
    assert str(loaded) == str(plan) and "against equal shares" in str(plan)
    assert loaded.plot("design").get_xlabel() == "x"
    within = study.sample_size(pss.APVC(0.1), choose={"x": [0, 0.5, 1]}, cost=2, budget=200)
    assert (within.allocation, within.cost) == ({"x=0": 50, "x=1": 50}, 200)


def test_equal_shares_where_they_are_best_and_other_covariates_stay():
    with pm.Model() as model:
        x, other = pm.Data("x", [0.0, 1, 0, 1]), np.array([0.0, 0, 0, 1])
        pm.Normal(
            "y",
            pm.Normal("base", 0, 99) + pm.Normal("effect", 0, 99) * x + pm.Normal("b") * other,
            1,
            observed=np.zeros(4),
        )
    plan = design(model).sample_size(pss.APVC(0.1), choose=pd.DataFrame({"x": [0, 1]}))
    assert plan.n == pytest.approx(400, abs=3) and plan.saving < 0.01
    with pytest.raises(pss.ModelError, match="names 'dose'"):
        design(model).sample_size(pss.APVC(0.1), choose={"dose": [0, 1]})


def test_a_bambi_column():
    priors = {"x": bmb.Prior("Normal", mu=0, sigma=100), "sigma": 1}
    model = bmb.Model(
        "y ~ x + g", pd.DataFrame({"y": [0.0, 1, 3, 2], "x": [0, 1, 2, 3.0], "g": list("abab")}), priors=priors
    )
    plan = design(model, "x").sample_size(pss.APVC(0.1), choose={"x": [0, 1, 2]})
    assert plan.allocation == pytest.approx({"x=0": 50, "x=2": 50}, abs=2)


def test_outcomes_of_the_same_people_count_once():
    with pm.Model() as model:
        treated = pm.Data("treated", [0, 1])
        for name in ("effect", "other"):
            pm.Normal(
                f"y_{name}", pm.Normal(f"base_{name}", 0, 99) + pm.Normal(name, 0, 99) * treated, 1, observed=[0.0, 0]
            )
    plan = design(model).sample_size(pss.APVC(0.1), cost=3)
    assert plan.cost == 3 * plan.n == pytest.approx(1200, abs=6)
    assert "in all" not in str(plan)


def test_arms_take_their_labels_from_coords():
    with pm.Model(coords={"variant": ["old", "new"]}) as model:
        pm.Binomial("y", [1, 1], pm.Beta("effect", 20, 20, dims="variant"), observed=[0, 0], dims="variant")
    plan = design(model, grow="trials", dropout={"y[1]": 0.5}).sample_size(pss.APVC(0.03), cost={"old": 1, "new": 1})
    assert plan.arms["new"] == pytest.approx(2 * plan.arms["old"], rel=0.06)
