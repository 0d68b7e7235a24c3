"""The target's prior, as the model has it before any data."""

import itertools
import math
from collections.abc import Callable, Sequence
from functools import cache, cached_property

import numpy as np
import pymc as pm
from scipy.special import ndtr, ndtri, softmax
from scipy.stats import qmc

from pymc_samplesize import tuning
from pymc_samplesize.errors import ModelError
from pymc_samplesize.model.graph.to_numpy import BatchFormula
from pymc_samplesize.model.read.frozen import stable_density
from pymc_samplesize.model.read.functions import ModelFunctions
from pymc_samplesize.model.read.inverse import Inverse, coordinates_behind, variable_at
from pymc_samplesize.model.read.parameters import Values
from pymc_samplesize.posteriors.prior import DEEP_SCORES, NormalScores, no_density, no_ratio, shared_parent
from pymc_samplesize.wording import listed

_DRAWS, _MOST_VALUES = 2**17, 2**24
_SCORES = np.linspace(-3.9, 3.9, 53)


class ModelPrior:
    """Satisfies ``TargetPrior``. ``quantile_function`` is that of ``DesignPrior``."""

    def __init__(self, functions: ModelFunctions, quantile_function: Callable[[str], BatchFormula | None]) -> None:
        self._functions, self._parameters = functions, functions.parameters
        self._quantile_function, self.labels = quantile_function, functions.target.labels
        self._element, self._draws = functions.target.element, cache(self._joint_draws)

    def behind(self, elements: Sequence[int]) -> tuple[str, ...]:
        """The variables on which they depend, with all their ancestors. Parents come first."""
        parameters = self._parameters
        found = {
            variable_at(parameters, at) for i in elements for at in coordinates_behind(parameters, self._element(i))
        }
        for name in reversed(parameters.names):
            found.update(parameters.parents[name] if name in found else ())
        return tuple(name for name in parameters.names if name in found)

    def _proper(self, elements: Sequence[int]) -> tuple[str, ...]:
        parameters, names, label = self._parameters, self.behind(elements), self.labels[elements[0]]
        if flat := [name for name in names if name in parameters.improper]:
            raise ModelError(
                f"The prior of {listed(flat)} is flat, so a Bayes factor or an information gain for {label} would be "
                "arbitrary. Give it a proper prior, which says how large an effect you would expect."
            )
        potentials = (x for name, x in parameters.in_potentials.items() if name not in parameters.collected_names)
        if changed := set(names) & {*parameters.custom_transforms, *itertools.chain(*potentials)}:
            raise ModelError(
                f"The prior of {listed(sorted(changed))} is changed by a Potential or a transform, so that of {label} "
                "is not known. Write it as a distribution."
            )
        return names

    def _joint_draws(self, names: tuple[str, ...]) -> Values:
        """Spread evenly, where PyMC knows the quantiles."""
        parameters, rng = self._parameters, np.random.default_rng(0)
        sizes = {name: math.prod(parameters.shapes[name]) for name in names}
        count = int(np.clip(_MOST_VALUES >> sum(sizes.values()).bit_length(), 2**12, _DRAWS))
        columns = iter(qmc.Sobol(sum(sizes.values()), rng=rng).random(count).T.clip(1e-12))
        theta = {name: np.broadcast_to(x[-1], (count, *x.shape[1:])) for name, x in parameters.probes.items()}
        for name in names:
            if quantiles := self._quantile_function(name):
                shares = np.stack(list(itertools.islice(columns, sizes[name])), axis=1).reshape(theta[name].shape)
                theta[name] = quantiles(count, *(theta[x] for x in parameters.parents[name]), shares)[0]
            else:
                theta[name] = parameters.draw(name, count, theta, rng)
        return theta

    def _at(self, theta: Values) -> np.ndarray:
        values = self._parameters.ordered(theta)
        return self._elements(len(values[0]), *values)[0]

    @cached_property
    def _elements(self) -> BatchFormula:
        return BatchFormula(list(self._parameters.theta.values()), [self._functions.target.elements])

    def scores(self, element: int) -> NormalScores:
        parameters, names = self._parameters, self._proper([element])
        quantiles = self._quantile_function(names[0])
        inverse = Inverse.of(parameters, self._element(element)) if len(names) == 1 else None
        if inverse and not quantiles and not parameters.priors[inverse.name].owner.op.ndim_supp:
            return self._by_integration(inverse)
        if not (inverse and quantiles):
            values = self._at(self._draws(names))[:, element]
            return NormalScores.of(np.quantile(values, ndtr(_SCORES), method="hazen"), _SCORES)
        count = len(DEEP_SCORES)
        theta = {name: np.repeat(x[-1:], count, axis=0) for name, x in parameters.probes.items()}
        theta[names[0]] = quantiles(count, (np.ones(theta[names[0]].T.shape) * ndtr(DEEP_SCORES)).T)[0]
        values = self._at(theta)[:, element]
        return NormalScores.of(values if values[count // 2 + 9] > values[count // 2] else values[::-1], DEEP_SCORES)

    def _by_integration(self, inverse: Inverse) -> NormalScores:
        """Draws only say where to look, as their quantiles would blur a spike, or the gap between two modes."""
        parameters = self._parameters
        drawn = {name: x[:4096] for name, x in self._draws((inverse.name,)).items()}
        knots = np.quantile(parameters.to_z(drawn)[:, inverse.coordinate], ndtr(_SCORES[4:-4]))
        reach = (knots[-1] - knots[0]) * np.geomspace(0.05, 2, 8)
        knots = np.r_[knots[0] - reach[::-1], knots, knots[-1] + reach]
        z = np.interp(np.arange(64 * len(knots) - 63) / 64, np.arange(len(knots)), knots)
        heights = parameters.log_prior_terms(inverse.z_at((z[1:] + z[:-1]) / 2))[inverse.name]
        mass = softmax(np.nan_to_num(heights, nan=-np.inf) + np.log(np.diff(z)))
        below, above = np.cumsum(mass)[:-1], np.cumsum(mass[::-1])[::-1][1:]
        scores, values = np.where(below < 0.5, ndtri(below), -ndtri(above)), inverse.quantity(inverse.z_at(z[1:-1]))
        kept = np.abs(scores) < DEEP_SCORES[-1]
        return NormalScores.of(values[kept], scores[kept] * np.sign(values[kept][-1] - values[kept][0]))

    def correlation(self, elements: Sequence[int]) -> np.ndarray:
        if len(elements) == 1:
            return np.ones((1, 1))
        values = self._at(self._draws(self._proper(elements)))
        scores = np.stack([self.scores(i)(values[:, i]) for i in elements]).clip(-6, 6)
        correlation, size = np.corrcoef(scores), len(elements)
        if np.linalg.eigvalsh(correlation)[0] > 1e-3:
            squares = (scores * np.linalg.solve(correlation, scores)).sum(axis=0)
            if abs(np.mean(squares**2) / (size * (size + 2)) - 1) < tuning.COPULA_TOLERANCE:
                return np.where(np.abs(correlation) < 4 / np.sqrt(len(values)), 0, correlation)
        raise ModelError(
            f"Under the prior, {listed([self.labels[i] for i in elements])} fix one another or share a scale, so their "
            "joint information gain cannot be found. Choose elements whose priors are independent or jointly Normal."
        )

    def null_density(self, element: int, value: float) -> tuple[float, float]:
        parameters, label, names = self._parameters, self.labels[element], self._proper([element])
        inverse = Inverse.of(parameters, self._element(element))
        if inverse is None or parameters.priors[inverse.name].owner.op.ndim_supp:
            raise no_ratio(
                f"{label} is not one free variable with a prior of its own, or a rising or falling function of one",
                "Write the model so that it is",
            )
        name, parents = inverse.name, [x for x in names if x != inverse.name]
        used = {x for each in parameters.names if each not in names for x in parameters.parents[each]}
        used.update(parameters.names_in([rv for term in self._functions.terms for rv in term.rvs]))
        used.update(parameters.in_collected, *parameters.in_potentials.values())
        if shared := [x for x in parents if x in used or math.prod(parameters.shapes[name]) > 1]:
            raise shared_parent(label, shared)
        if (z := inverse.solve(value)) is None:
            raise no_density(label, value)
        near = z + 1e-5 * max(abs(z), 1e-3) * np.array([-1, 1])
        slope = np.diff(self._element(element)(inverse.z_at(near))) / np.diff(inverse.own_values(near))
        theta = self._draws(tuple(parents)) if parents else parameters.to_theta(inverse.z_at(near[:1]))
        logp = stable_density([pm.logp(parameters.priors[name], parameters.theta[name], warn_rvs=False)])
        formula = BatchFormula(list(parameters.theta.values()), logp)

        def densities_at(coordinate: float) -> np.ndarray:
            own = np.broadcast_to(parameters.to_theta(inverse.z_at(np.array([coordinate])))[name], theta[name].shape)
            [found] = formula(len(own), *parameters.ordered(theta | {name: own}))
            return np.exp(found.reshape(len(own), -1)[:, inverse.element]) / np.abs(slope)

        densities = densities_at(z)
        # Under a horseshoe, or any scale that can be 0, a few draws hold much of an infinite mean.
        if not 1e-12 < densities.mean() * self._spread(element) < 1e6 or densities.max() > 2000 * densities.mean():
            raise no_density(label, value)
        bend = np.log([densities_at(x).mean() / densities.mean() for x in near]).sum()
        return float(densities.mean()), float(2 * bend / np.ptp(self._element(element)(inverse.z_at(near))))

    def _spread(self, element: int) -> float:
        scale = self.scores(element)
        return float(np.ptp(np.interp([-1, 1], scale.scores, scale.quantiles)))
