"""The benchmark's mixed models against long NUTS runs on the same data sets."""

from dataclasses import replace

import numpy as np
import nutpie
import pytest
from scipy.special import softmax

import mixed_models
from pymc_samplesize.engines.base import Trial
from pymc_samplesize.engines.contained import contained
from pymc_samplesize.engines.fits import FitJob, Fits
from pymc_samplesize.engines.ladder import EngineLadder
from pymc_samplesize.model.grow.choice import as_observed
from pymc_samplesize.model.read.design_prior import DesignPrior
from pymc_samplesize.simulation.datasets.draw import Compression, simulate

REPEATS = 6
# NUTS is itself off in the funnels of three_levels, which is centred, so that has a grid.
CASES = [*((name, "effect") for name in mixed_models.GROW if name != "three_levels"), ("crossed_binary", "subject_sd")]


def our_fits(model, target, count):
    """Of the model's own rows, by the engine that auto picks, each several times."""
    rng = np.random.default_rng(1)
    with contained():
        sized = as_observed(model, target, None, (), ())
        functions, ladder = sized.functions, EngineLadder(sized.functions)
        theta = DesignPrior(functions.parameters, []).draw(count, rng)
        data, z = simulate(sized, theta, Compression(), rng)[0], functions.parameters.to_z(theta)
        job = FitJob(data, z, rng.integers(2**62, size=count), functions.target(z), np.ones(count), 1)
        method = ladder.choose(
            Trial(lambda count: job.take(slice(count)), ladder.__getitem__, 1, "auto", True), None
        ).method
        fits = Fits.join([ladder.fit(replace(job, keys=job.keys + key), method) for key in range(REPEATS)])
    assert method.startswith("mixed")
    return data.terms[0].by_row[-1][:, : sized.terms[0].rows], fits


@pytest.mark.slow
@pytest.mark.parametrize(("name", "target"), CASES)
def test_the_mean_and_sd_of_the_variance(name, target):
    model = getattr(mixed_models, name)()
    outcomes, fits = our_fits(model, target, 32)
    compiled, chains = nutpie.compile_pymc_model(model, var_names=[target]), []
    for seed, y in enumerate(outcomes):
        seen = compiled.with_data(seen=y.astype(model["seen"].dtype))
        trace = nutpie.sample(seen, draws=4000, chains=2, seed=seed, target_accept=0.9, progress_bar=False)
        chains.append(trace["posterior"][target].values.var(axis=1))
    compare(f"{name}, {target}", fits, np.mean(chains, axis=1), np.var(chains, axis=1))


@pytest.mark.parametrize("target", ["effect", "school_sd"])
def test_three_levels_against_a_grid(target):
    outcomes, fits = our_fits(mixed_models.three_levels(), target, 128)
    school, room = np.meshgrid(*[np.linspace(0, 1.8, 91)[1:] - 0.01] * 2, indexing="ij")
    school, room, sigma = school[..., None], room[..., None], np.exp(np.linspace(-0.8, 0.8, 121))
    prior = -(school**2 + room**2) / 0.32 - np.log(sigma) ** 2 / 0.08
    of_rooms = room**2 + sigma**2 / 10
    of_schools = school**2 + of_rooms / 3
    # Given the scales, base and effect have the precision [[1 + 2w, w], [w, 1 + w]].
    w = 15 / of_schools
    determinant, exact = 1 + 3 * w + w**2, []
    for y in outcomes.reshape(-1, 30, 3, 10):
        rooms, schools = y.mean(axis=2), y.mean(axis=(1, 2))
        first, second = schools.sum() / of_schools, schools[1::2].sum() / of_schools
        base, effect = ((1 + w) * first - w * second) / determinant, ((1 + 2 * w) * second - w * first) / determinant
        twice = 810 * np.log(sigma**2) + 10 * y.var(axis=2).sum() / sigma**2
        twice = twice + 60 * np.log(of_rooms) + 3 * rooms.var(axis=1).sum() / of_rooms + 30 * np.log(of_schools)
        twice += schools @ schools / of_schools - base * first - effect * second + np.log(determinant)
        weights = softmax(prior - twice / 2)
        mean, within = (effect, (1 + 2 * w) / determinant) if target == "effect" else (school, 0)
        exact.append((weights * (mean**2 + within)).sum() - (weights * mean).sum() ** 2)
    compare(f"three_levels, {target}", fits, np.array(exact), np.zeros(1))


def compare(label, fits, theirs, noise):
    mean = fits.variance.mean() / theirs.mean()
    sd = np.sqrt((fits.variance.var() - fits.noise.mean()) / (theirs.var() - noise.mean()))
    error = np.std(fits.variance.reshape(REPEATS, -1).mean(axis=0) - theirs) / np.sqrt(len(theirs)) / theirs.mean()
    print(f"{label}: mean {mean - 1:+.1%} ± {error:.1%}, SD {sd - 1:+.1%}")
    assert mean == pytest.approx(1, abs=0.02)
    assert sd == pytest.approx(1, abs=0.06)
