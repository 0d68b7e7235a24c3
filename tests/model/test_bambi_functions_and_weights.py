"""Bambi models with known noise, whose posterior variance follows from their rows."""

import bambi as bmb
import numpy as np
import pandas as pd
import pytest

from small_models import design, linear_variance, variance_at

PRIORS = {"Intercept": bmb.Prior("Normal", mu=0, sigma=1), "x": bmb.Prior("Normal", mu=0, sigma=1), "sigma": 1}


def model_of(formula, **columns):
    frame = pd.DataFrame(columns).assign(y=lambda x: np.arange(len(x)) % 3)
    return bmb.Model(formula, frame, priors=PRIORS, center_predictors=False)


def test_a_function_of_n():
    study = design(lambda n: model_of("y ~ x", x=np.arange(n) / 50), "x")
    assert variance_at(study, 80) == pytest.approx(linear_variance(np.arange(80) / 50), rel=0.01)


def test_whole_weights_count_observations():
    study = design(model_of("weighted(y, w) ~ x", x=[0.0, 1, 2], w=[5, 1, 2]), "x")
    assert variance_at(study, 80) == pytest.approx(linear_variance(np.repeat([0, 1, 2], [50, 10, 20])), rel=0.01)


def test_other_weights_stay_with_their_rows():
    study = design(model_of("weighted(y, w) ~ x", x=[0.0, 1, 2], w=[2.5, 0.5, 1]), "x")
    assert variance_at(study, 60) == pytest.approx(linear_variance(np.repeat([0, 1, 2], [50, 10, 20])), rel=0.01)
