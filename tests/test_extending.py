"""A criterion and an engine, each written in one file, plan, print, plot and save like the package's own."""

from dataclasses import dataclass

import numpy as np
import pymc as pm
import pytest
from scipy import optimize, stats

import pymc_samplesize as pss
from pymc_samplesize.criteria import Criterion
from pymc_samplesize.engines import ladder, quantiles
from pymc_samplesize.engines.base import Budget, Engine
from pymc_samplesize.engines.newton import find_modes
from pymc_samplesize.posteriors.expectations import Expectation
from small_models import design, linear, linear_variance

ARMS = np.array([0.0, 1.0])


@dataclass(frozen=True)
class Regret(Expectation):
    def __call__(self, draws):
        return draws.max(axis=-1, keepdims=True) - draws


@dataclass(frozen=True, repr=False)
class SmallRegret(Criterion):
    loss: float
    figure = "loss"
    expectations = (Regret(),)
    located = True

    @property
    def bound(self):
        return self.loss

    def statistic(self, posterior):
        regret = posterior.expect(Regret())
        return np.broadcast_to(regret.min(axis=-1, keepdims=True), regret.shape).clip(0)

    def goal_in_words(self, target):
        return f"choosing the best of {target} loses less than {self.loss:g}"


class Laplace(Engine):
    name = method = "laplace"
    description = "the Laplace approximation"
    budget = Budget(first_look=256, least=1024, most=100_000, usual=4096)
    on_demand = True

    def fit(self, job):
        gaussians, _, converged = find_modes(self.model.need_density(), job.data, job.start)
        fits = job.blank(self.name)
        means = self.target(gaussians.centre)
        variances = ((self.target(gaussians.at(np.eye(job.start.shape[1]))) - means[:, None]) ** 2).sum(axis=1)
        means, variances = (np.repeat(x[:, None], 3, axis=1) for x in (means, variances))
        fits.set_from_halves(means[:, :2], variances[:, :2])
        fits.quantiles = quantiles.of_moments(means, variances, 0 * means, 0 * means)
        fits.rank, fits.ok = stats.norm.cdf(job.truth, fits.mean, fits.variance**0.5), converged
        return fits


def mean_regret(n):
    """The value of knowing the true gap, less that of knowing its posterior mean. The shared base cancels."""
    learnt = 2 * (n / 2) / (1 + n / 2)
    return (np.sqrt(2) - np.sqrt(learnt)) / np.sqrt(2 * np.pi)


def used_everywhere(plan, tmp_path):
    plan.to_netcdf(tmp_path / "plan.nc")
    loaded = pss.load(tmp_path / "plan.nc")
    assert loaded == plan
    assert str(loaded) == str(plan)
    loaded.report(tmp_path / "plan.html")
    return str(plan), plan.plot().get_ylabel(), (tmp_path / "plan.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("engine", ["auto", "hmc"])
def test_a_new_criterion_with_a_joint_expectation(engine, tmp_path):
    with pm.Model() as model:
        arm = pm.Normal("arm", shape=2)
        pm.Normal("y", arm[np.array([0, 1])], 1, observed=[0.0, 0.0])
        pm.Deterministic("effect", arm + pm.Normal("shared", 0, 3))
    plan = design(model, engine=engine).sample_size(SmallRegret(0.02), rtol=0.03, multiple_of=2)
    assert plan.n == pytest.approx(optimize.brentq(lambda n: mean_regret(n) - 0.02, 2, 1e4), rel=0.1)
    printed, label, _ = used_everywhere(plan, tmp_path)
    assert "choosing the best of" in printed
    assert label.startswith("Loss of effect")


def test_a_new_engine(monkeypatch, tmp_path):
    monkeypatch.setattr(ladder, "LADDER", [Laplace, *ladder.LADDER])
    plan = design(linear(ARMS), engine="laplace").sample_size(pss.APVC(0.11))
    assert linear_variance(np.resize(ARMS, plan.n)) < 0.11**2 < linear_variance(np.resize(ARMS, plan.n - 1))
    printed, _, report = used_everywhere(plan, tmp_path)
    assert plan.engine == "laplace"
    assert "laplace, because it was asked for" in printed
    assert "fitted each by the Laplace approximation" in report
    assert design(linear(ARMS)).sample_size(pss.APVC(0.11)).engine == "importance"
