"""The sizes and assurances of R packages and published tables."""

import pytest
from peer_cases import EXACT, NOT_EXPRESSIBLE, REFERENCE, SIMULATED, TWO, proportions, reference

import pymc_samplesize as pss

QUICK = {"nu_mbl_alc", "nu_mbl_acc", "nu_mbl_mwoc", "dk1", "pd_alc", "pd_acc", "rb_beta2"}
# Our n is at least 1, and is the size from which the criterion keeps holding, not the first that passes.
OUR_CONVENTIONS = {"nk4": (1, "prior alone"), "rb_beta": (41, "first holds at n = 35")}


def test_every_case_is_accounted_for():
    assert sorted([*EXACT, *SIMULATED, *NOT_EXPRESSIBLE]) == sorted(REFERENCE)


@pytest.mark.parametrize("name", EXACT)
def test_exact_routes(name):
    found = EXACT[name]()
    if not isinstance(found, pss.Plan):
        assert found == pytest.approx(reference(name), abs=1e-8)
        return
    n, note = OUR_CONVENTIONS.get(name, (reference(name), ""))
    assert (found.n, found.engine) == (n, "exact")
    assert note in " ".join(found.notes)


@pytest.mark.parametrize("name", [pytest.param(x, marks=[] if x in QUICK else pytest.mark.slow) for x in SIMULATED])
def test_simulated_routes(name):
    found = SIMULATED[name]()
    if isinstance(found, pss.Plan):
        assert found.n == pytest.approx(reference(name), rel=0.03)
    else:
        assert found == pytest.approx(reference(name), abs=0.01)


def test_the_worst_of_all_outcomes_is_not_simulated():
    with pytest.raises(pss.ModelError, match="every possible outcome"):
        proportions(TWO).sample_size(pss.WOC(0.05))
