"""A user's statistic must give one value for each posterior."""

import numpy as np
import pytest

import pymc_samplesize as pss
from small_models import design, linear

WRONG = [lambda p: 0.1, lambda p: p.sd.mean(), lambda p: None, lambda p: p.sd[:1], lambda p: np.stack([p.sd, p.sd])]


@pytest.mark.parametrize("function", WRONG)
@pytest.mark.parametrize("make", [lambda: pss.NormalDesign(sigma=1, prior_sd=10), lambda: design(linear([0, 1]))])
def test_another_shape_is_explained(make, function):
    with pytest.raises(ValueError, match="one value for each posterior"):
        make().sample_size(pss.Statistic(function, 0.2))


def test_a_statistic_of_the_spread_alone():
    # 1 / (n + 1 / 100) < 0.15² from n = 45.
    assert pss.NormalDesign(sigma=1, prior_sd=10).sample_size(pss.Statistic(lambda p: p.sd, 0.15)).n == 45
