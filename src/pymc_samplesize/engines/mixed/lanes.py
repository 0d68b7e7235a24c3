"""Integrates the latent values out in some *lanes*, each of which is one data set at one value of the hyperparameters.

Gaussian parts are integrated exactly. Other rows are expanded to second order at the latent values' mode. What that
leaves out is put back by quadrature in each unit, given the border, which is either drawn or held at its mode.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from pymc_samplesize.engines.mixed.elimination import Factor, Sums
from pymc_samplesize.engines.mixed.loaded import LoadedData
from pymc_samplesize.engines.mixed.rules import Rule
from pymc_samplesize.engines.mixed.taylor import Taylor, dot

_MOST_STEPS = 40
_MOST_HALVINGS = 8
_CANDIDATES = 16


@dataclass
class Integrated:
    """By lane.

    Attributes
    ----------
    log_density, laplace : ndarray
        Up to a constant, and the same without the correction. If the border was drawn, the first is a weight.
    mean, loads : ndarray
        The target's predictors where the border's draw is 0, and their slopes in that draw.
    tilt : ndarray
        The correction's gradient in the border.
    by_unit : ndarray
        The correction's parts.
    """

    log_density: np.ndarray
    laplace: np.ndarray
    mean: np.ndarray
    loads: np.ndarray
    tilt: np.ndarray
    by_unit: np.ndarray


def _own(x: np.ndarray, datasets: np.ndarray) -> np.ndarray:
    """The columns of these data sets, from an array that may have one for all."""
    return x.take(datasets * (x.shape[1] > 1), axis=1)


class Lanes:
    def __init__(self, data: LoadedData, points: np.ndarray, owners: np.ndarray, tilt: np.ndarray) -> None:
        self._data, self._layout, self._curved = data, data.layout, data.curved
        self._points, self._owners, self._tilt = points, owners, tilt
        self.log_prior, self.monomials = self._layout.monomials(points)
        self._densities = []
        for kernel, columns in zip(data.kernels, data.columns, strict=True):
            weights, *own = (_own(x, owners) for x in columns)
            self._densities.append(kernel.bound(points, weights, own))

    def expanded(self, predictors: Sequence[Sequence[np.ndarray]]) -> list[Taylor]:
        return [Taylor(x, density(x, 2)) for x, density in zip(predictors, self._densities, strict=True)]

    def _by_unit(self, values: Iterable[np.ndarray]) -> np.ndarray:
        return reduce(np.add, (rows.by_unit @ x for rows, x in zip(self._curved, values, strict=True)))

    def _factor(self, expansions: Sequence[Taylor]) -> Factor:
        def made() -> Factor:
            return Factor(self._layout.pattern, self._data.entries(self.monomials, self._owners, expansions))

        factor = made()
        if expansions and len(failed := np.flatnonzero(np.isnan(factor.log_integral))):
            for each in expansions:
                each.concave(failed)
            return made()
        return factor

    def _step(self, expansions: list[Taylor]) -> tuple[list[Taylor], np.ndarray]:
        """One of Newton's. Also gives which lanes need more. A row goes less far if it fell far below its expansion."""
        factor = self._factor(expansions)
        unknowns = factor.mode_given(factor.peak + factor.whitened(self._tilt[:, None])[:, 0])
        predictors = [rows.at(unknowns, self.monomials) for rows in self._curved]
        is_usable = np.isfinite(factor.log_integral)
        for halvings in range(_MOST_HALVINGS + 1):
            new = self.expanded(predictors)
            gaps = [b.derivatives[0] - a.about(b.at)[0] for a, b in zip(expansions, new, strict=True)]
            overshot = [~(gap > -2) & is_usable for gap in gaps]
            if not halvings:
                by_unit = self._by_unit(np.abs(gap) for gap in gaps)
            if halvings == _MOST_HALVINGS or not any(x.any() for x in overshot):
                break
            predictors = [
                [
                    np.where(far, start + (x - start) / 2 ** (1 + halvings), x)
                    for start, x in zip(old.at, each, strict=True)
                ]
                for old, each, far in zip(expansions, predictors, overshot, strict=True)
            ]
        tolerance, pattern = self._data.tolerance, self._layout.pattern
        is_close = by_unit.sum(axis=0) < tolerance * (pattern.inner + pattern.border)
        return new, is_usable & ~(is_close & (by_unit[:-1].max(axis=0, initial=0) < 20 * tolerance))

    def at_modes(self, start: list[Taylor]) -> list[Taylor]:
        if any(kernel.has_hyperparameters for kernel in self._data.kernels):
            start = self.expanded([each.at for each in start])
        expansions, is_far = self._step(start)
        active = np.flatnonzero(is_far)
        for _ in range(_MOST_STEPS):
            if not len(active):
                break
            some = Lanes(self._data, self._points[active], self._owners[active], self._tilt[active])
            new, is_far = some._step([each.take(active) for each in expansions])
            for each, theirs in zip(expansions, new, strict=True):
                each.put(active, theirs)
            active = active[is_far]
        self.log_prior[active] = np.nan
        return expansions

    def _result(self, factor: Factor, centre: np.ndarray, correction: np.ndarray) -> Integrated:
        slopes, none = self._layout.target(self.monomials), np.zeros((len(centre), 0))
        loads = factor.whitened(slopes[..., :-1])
        mean = slopes[..., -1] + (loads @ centre[..., None])[..., 0]
        laplace = self.log_prior + factor.log_integral
        return Integrated(laplace + correction, laplace, mean, loads, none, none)

    def exactly(self) -> Integrated:
        factor = self._factor([])
        return self._result(factor, factor.peak, np.zeros(len(factor.peak)))

    def corrected(self, expansions: list[Taylor], rule: Rule, draws: np.ndarray | None, with_tilt: bool) -> Integrated:
        factor = self._factor(expansions)
        shift = factor.whitened(self._tilt[:, None])[:, 0]
        standard = 0 * shift if draws is None else draws
        correction, tilt = -(shift * (shift / 2 + standard)).sum(axis=1), self._tilt
        if rule.centre == 1 and draws is None:
            # At the mode the expansion leaves nothing out. The tilt stands for what it does leave out around the mode.
            by_unit, correction = np.zeros((1, len(shift))), 0 * correction
        else:
            unknowns = factor.mode_given(factor.peak + shift + standard)
            by_unit, gradient = self._quadrature(factor, expansions, unknowns, rule, with_slopes=with_tilt)
            correction += by_unit.sum(axis=0)
            if with_tilt:
                tilt = factor.border_slopes(gradient)
                correction += ((factor.whitened(tilt[:, None])[:, 0] - shift) ** 2).sum(axis=1) / 2
        found = self._result(factor, factor.peak + shift, correction)
        found.tilt, found.by_unit = tilt, by_unit[:-1].T
        return found

    def drawn(self, expansions: list[Taylor], border: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """The unknowns by place. Each unit takes one of several Gaussian draws, with a chance that corrects them."""
        factor, pattern = self._factor(expansions), self._layout.pattern
        centre = factor.mode_given(factor.peak + factor.whitened(self._tilt[:, None])[:, 0] + border)
        chosen, best = centre.copy(), np.full((pattern.units, len(border)), -np.inf)
        for _ in range(_CANDIDATES if expansions else 1):
            x, score = centre.copy(), rng.gumbel(size=best.shape)
            x[: pattern.inner] += factor.inner_offsets(rng.normal(size=(pattern.inner, len(border))))
            for rows, density, expansion in zip(self._curved, self._densities, expansions, strict=True):
                predictors = rows.at(x, self.monomials)
                score += (rows.by_unit @ (density(predictors, 0)[0] - expansion.about(predictors)[0]))[:-1]
            is_better = (score > best)[pattern.unit]
            chosen[: pattern.inner][is_better], best = x[: pattern.inner][is_better], np.fmax(score, best)
        return chosen

    def unit_log_likelihoods(self, expansions: list[Taylor], rule: Rule) -> np.ndarray:
        """Of each unit, with its latent values integrated out, as (units, lanes). There must be no border."""
        layout, pattern, factor = self._layout, self._layout.pattern, self._factor(expansions)
        unknowns, total = factor.mode_given(factor.peak), np.zeros((pattern.units + 1, len(self._owners)))
        for rows, weights, y in self._data.normal:
            mean, precision, log_sd = rows.at(unknowns, self.monomials)
            residuals = _own(y, self._owners) * precision - mean
            total -= rows.by_unit @ (_own(weights, self._owners) * (residuals**2 / 2 + log_sd))
        for rows, each in zip(self._curved, expansions, strict=True):
            total += rows.by_unit @ each.about(rows.at(unknowns, self.monomials))[0]
        if expansions:
            total += self._quadrature(factor, expansions, unknowns, rule, with_slopes=False)[0]
        terms, quadratic = layout.prior_terms, layout.quadratic
        first, second = pattern.place[terms.first], pattern.place[terms.second]
        unit = np.full(quadratic.size, pattern.units)
        np.minimum.at(unit, quadratic.element, np.r_[pattern.unit, pattern.units][first])
        values = quadratic.weight[:, None] * self.monomials[terms.monomial] * unknowns[first] * unknowns[second]
        Sums(unit[quadratic.element]).subtract(total, -values)
        Sums(pattern.unit).subtract(total, factor.log_pivots)
        return total[:-1]

    def _quadrature(
        self, factor: Factor, expansions: list[Taylor], unknowns: np.ndarray, rule: Rule, *, with_slopes: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """The log mean of exp(density less expansion) by unit, with the rows of none last, and its gradient."""
        curved, order = self._curved, int(with_slopes)
        centres = [rows.at(unknowns, self.monomials) for rows in curved]
        local = [each.about(centre) for each, centre in zip(expansions, centres, strict=True)]
        changes = [rows.change(self.monomials) for rows in curved]
        level = self._by_unit(value for value, _ in local)
        total, reference = np.zeros_like(level), None
        slopes = [[np.zeros_like(x) for x in centre] for centre in centres] if with_slopes else []
        nodes = [(None, rule.centre)] * bool(rule.centre) + list(zip(rule.nodes, rule.weights, strict=True))
        for node, weight in nodes:
            inner = np.zeros((len(unknowns), 1)) if node is None else factor.inner_offsets(node[:, None])
            offsets = [change(inner) for change in changes]
            bends = [each.bend(x) for each, x in zip(expansions, offsets, strict=True)]
            odd = self._by_unit(dot(own[1], x) for own, x in zip(local, offsets, strict=True))
            even = level + self._by_unit(map(dot, bends, offsets)) / 2
            for sign, move in ((1, np.add), (-1, np.subtract))[: 1 if node is None else 2]:
                found = [
                    f(list(map(move, a, b)), order) for f, a, b in zip(self._densities, centres, offsets, strict=True)
                ]
                gap = self._by_unit(x[0] for x in found) - even - sign * odd
                reference = np.where(np.isfinite(gap), gap, 0) if reference is None else reference
                share = weight * np.exp(np.where(np.isnan(gap), -np.inf, gap) - reference)
                total += share
                for rows, sums, own, bend in zip(curved, slopes, found, bends, strict=False):
                    by_row = share[rows.unit]
                    for x, slope, curve in zip(sums, own[1:], bend, strict=True):
                        x += np.where(by_row > 0, by_row * (slope - sign * curve), 0)
        gradient = np.zeros_like(unknowns)
        for rows, sums, (_, expected) in zip(curved, slopes, local, strict=False):
            means = [x / total[rows.unit] - slope for x, slope in zip(sums, expected, strict=True)]
            gradient += rows.gradient(means, self.monomials)
        return np.log(total) + reference, gradient
