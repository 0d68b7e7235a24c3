"""The posterior density of the hyperparameters, with the latent values integrated out.

A *lane* is one data set at one value of the hyperparameters. Gaussian parts are integrated exactly. Other rows are
expanded to second order at the latent values' mode. What that leaves out is put back by quadrature in each unit, given
the border, which is either drawn or held at its mode.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from functools import cache, cached_property, reduce

import numpy as np
from scipy import sparse

from pymc_samplesize import tuning
from pymc_samplesize.data.batch import Batch
from pymc_samplesize.engines.mixed.elimination import Factor, Sums
from pymc_samplesize.engines.mixed.layout import Layout, RowLayout
from pymc_samplesize.engines.mixed.rules import Rule, rule

# The values in the largest array of a pass, which should stay in a processor's cache.
_VALUES = 2**17
_MOST_STEPS = 40
_MOST_HALVINGS = 6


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


class _Expansion:
    """Of some rows' log density, to second order about their predictors ``at``."""

    def __init__(self, at: Sequence[np.ndarray], derivatives: Sequence[np.ndarray]) -> None:
        self.at, self.derivatives = list(at), list(derivatives)
        self._pairs = [(i, j) for i in range(len(at)) for j in range(i + 1)]

    def take(self, lanes: np.ndarray) -> "_Expansion":
        return _Expansion(*([x.take(lanes, axis=1) for x in each] for each in (self.at, self.derivatives)))

    def put(self, lanes: np.ndarray, other: "_Expansion") -> None:
        for mine, theirs in zip([*self.at, *self.derivatives], [*other.at, *other.derivatives], strict=True):
            mine[:, lanes] = theirs

    def bend(self, offsets: Sequence[np.ndarray]) -> list[np.ndarray]:
        """The Hessian times offsets."""
        hessian, size = dict(zip(self._pairs, self.derivatives[1 + len(offsets) :], strict=True)), len(offsets)
        return [_dot([hessian[max(i, j), min(i, j)] for j in range(size)], offsets) for i in range(size)]

    def about(self, predictors: Sequence[np.ndarray]) -> tuple[np.ndarray, list[np.ndarray]]:
        """Its value and slopes there."""
        offsets = [x - at for x, at in zip(predictors, self.at, strict=True)]
        value, *slopes = self.derivatives[: 1 + len(offsets)]
        moved = [slope + x for slope, x in zip(slopes, self.bend(offsets), strict=True)]
        return value + _dot([a + b for a, b in zip(slopes, moved, strict=True)], offsets) / 2, moved

    def coefficients(self) -> tuple[np.ndarray, list[np.ndarray]]:
        """The constant, and those of the products in ``RowLayout.terms``."""
        (value, *slopes), bends = self.derivatives[: 1 + len(self.at)], self.bend(self.at)
        constant = value.sum(axis=0)
        for at, slope, bend in zip(self.at, slopes, bends, strict=True):
            constant += np.einsum("il,il->l", at, bend) / 2 - np.einsum("il,il->l", at, slope)
        slopes = [np.subtract(slope, bend, out=bend) for slope, bend in zip(slopes, bends, strict=True)]
        return constant, [*slopes, *self.derivatives[1 + len(slopes) :]]

    def concave(self, lanes: np.ndarray) -> None:
        size = len(self.at)
        hessian, (rows, columns) = np.zeros((len(self.at[0]), len(lanes), size, size)), np.tril_indices(size)
        hessian[..., rows, columns] = np.stack([x[:, lanes] for x in self.derivatives[1 + size :]], axis=2)
        values, vectors = np.linalg.eigh(np.nan_to_num(hessian, posinf=0, neginf=0))
        hessian = (vectors * values.clip(max=0)[..., None, :]) @ vectors.mT
        for x, i, j in zip(self.derivatives[1 + size :], rows, columns, strict=True):
            x[:, lanes] = hessian[..., i, j]


def _dot(first: Sequence[np.ndarray], second: Sequence[np.ndarray]) -> np.ndarray:
    total = first[0] * second[0]
    for a, b in zip(first[1:], second[1:], strict=True):
        total += a * b
    return total


def _own(x: np.ndarray, datasets: np.ndarray) -> np.ndarray:
    """The columns of these data sets, from an array that may have one for all."""
    return x.take(datasets * (x.shape[1] > 1), axis=1)


class Marginal:
    """For data sets that share a ``layout``, each from its ``start``, a value of z.

    ``tilt`` holds each data set's latest gradient of the correction in the border. It centres the border's Gaussian
    on the mode of the integrated density, which with many units is far from the joint mode.
    """

    def __init__(
        self, layout: Layout, data: Batch, start: np.ndarray, tolerance: float = tuning.NEWTON_REMAINDER
    ) -> None:
        self.layout, self.tolerance, self.is_gaussian = layout, tolerance, layout.model.is_gaussian
        self.curved, self.kernels = [x for x in layout.rows if x.kernel], [x.kernel for x in layout.rows if x.kernel]
        self.columns: list[list[np.ndarray]] = []
        self.normal: list[tuple[RowLayout, np.ndarray, np.ndarray]] = []
        self._coefficients: list[tuple[np.ndarray, np.ndarray]] = []
        fixed, to_slots = layout.prior, []
        for rows in layout.rows:
            weights, *columns = _columns(rows, data)
            if rows.kernel:
                self.columns.append(
                    [weights, *rows.kernel.columns(columns, columns[0].shape[:2] if columns else (0, 0))]
                )
                continue
            y = np.where(weights > 0, columns[0], 0)
            self.normal.append((rows, weights, y))
            for terms, by_row in zip(rows.terms, (-weights, weights * y, -weights * y * y, -weights), strict=True):
                coefficients = terms.from_rows @ rows.merged(by_row)
                if coefficients.shape[1] == 1:
                    fixed = fixed + layout.collapsed(terms, coefficients[:, 0])
                else:
                    self._coefficients.append((coefficients, terms.monomial))
                    to_slots.append(terms.to_slots)
        to_slots += [terms.to_slots for rows in self.curved for terms in rows.terms]
        self._to_slots = sparse.hstack([fixed, *to_slots], format="csr")
        self._rule = cache(lambda level: rule(layout.pattern.unit, level))
        self.tilt = np.zeros((len(data), layout.pattern.border))
        self._start = start
        largest = max([self._to_slots.shape[1] // 2, layout.pattern.slots // 2, *(x.count for x in self.curved)])
        self._lanes = max(_VALUES // largest, min(16, 2**22 // largest), 1)

    def unknowns(self, z: np.ndarray) -> np.ndarray:
        """By place, as (places, lanes)."""
        values = np.vstack([np.ones(len(z)), z[:, self.layout.model.latent_at].T])
        return values[np.argsort(self.layout.pattern.place)]

    @cached_property
    def _home(self) -> list[_Expansion]:
        """Each data set's expansion, from which its lanes take their first step."""
        lanes = Lanes(self, self._start[:, self.layout.model.hyper_at], np.arange(len(self.tilt)), self.tilt)
        return lanes.expanded([rows.at(self.unknowns(self._start), lanes.monomials) for rows in self.curved])

    def move_to(self, points: np.ndarray, datasets: np.ndarray, level: int) -> None:
        """Start later lanes from the modes at these points, one for each data set."""
        if not self.is_gaussian:
            found = self(points[:, None], datasets, level, keep=True)
            usable = np.isfinite(found.log_density[:, 0])
            self.tilt[datasets[usable]] = found.tilt[usable, 0]

    def __call__(
        self,
        points: np.ndarray,
        datasets: np.ndarray,
        level: int,
        draws: np.ndarray | None = None,
        tilt: np.ndarray | None = None,
        *,
        keep: bool = False,
        by_unit: bool = False,
    ) -> Integrated:
        """At (data sets, points, size). Standard Normal ``draws`` of the border, and a ``tilt``, go with each point."""
        shape, pieces = points.shape[:2], []
        points, owners = points.reshape(shape[0] * shape[1], -1), np.repeat(datasets, shape[1])
        tilt = self.tilt[owners] if tilt is None else tilt.reshape(len(owners), -1)
        for at in self._passes(len(owners)):
            lanes = Lanes(self, points[at], owners[at], tilt[at])
            if self.is_gaussian:
                pieces.append(lanes.exactly())
                continue
            expansions = lanes.at_modes([each.take(owners[at]) for each in self._home])
            standard = None if draws is None else draws.reshape(len(owners), -1)[at]
            pieces.append(lanes.corrected(expansions, self._rule(level), standard, draws is None and not by_unit))
            if not by_unit:
                pieces[-1].by_unit = np.zeros((len(at), 0))
            usable = np.isfinite(pieces[-1].log_density)
            for home, expansion in zip(self._home, expansions, strict=True) if keep else ():
                home.put(owners[at[usable]], expansion.take(np.flatnonzero(usable)))
        joined = (np.concatenate([getattr(x, f.name) for x in pieces]) for f in fields(Integrated))
        return Integrated(*(x.reshape(*shape, *x.shape[1:]) for x in joined))

    def log_likelihood(self, points: np.ndarray, datasets: np.ndarray, level: int) -> np.ndarray:
        """The log density without the hyperparameters' prior."""
        log_prior = self.layout.monomials(points.reshape(-1, points.shape[2]))[0]
        return self(points, datasets, level).log_density - log_prior.reshape(points.shape[:2])

    def log_likelihoods(self, points: np.ndarray, level: int) -> np.ndarray:
        """Of each unit at (all the data sets, points, size), along a last axis."""
        owners, found = np.repeat(np.arange(len(points)), points.shape[1]), []
        for at in self._passes(len(owners)):
            lanes = Lanes(self, points.reshape(len(owners), -1)[at], owners[at], self.tilt[owners[at]])
            expansions = [] if self.is_gaussian else lanes.at_modes([each.take(owners[at]) for each in self._home])
            found.append((lanes.log_likelihoods(expansions, self._rule(level)) + 0 * lanes.log_prior).T)
        return np.concatenate(found).reshape(*points.shape[:2], -1)

    def _passes(self, lanes: int) -> list[np.ndarray]:
        return np.array_split(np.arange(lanes), -(-lanes // self._lanes))

    def entries(self, monomials: np.ndarray, owners: np.ndarray, expansions: Sequence[_Expansion]) -> np.ndarray:
        """Of the matrix that gives the log density, less the hyperparameters' prior."""
        parts, constant = [monomials, *(x[:, owners] * monomials[at] for x, at in self._coefficients)], 0.0
        for rows, expansion in zip(self.curved, expansions, strict=True):
            own, by_row = expansion.coefficients()
            constant = constant + own
            for terms, x in zip(rows.terms, by_row, strict=True):
                parts.append(terms.from_rows @ rows.merged(x) * monomials[terms.monomial])
        entries = self._to_slots @ np.concatenate(parts)
        entries[-1] -= 2 * constant
        return entries

    def joint(self, z: np.ndarray, datasets: np.ndarray) -> np.ndarray:
        """The log density of whole values of z, up to a constant, as this form of the model has it."""
        layout, x = self.layout, self.unknowns(z)
        lanes = Lanes(self, z[:, layout.model.hyper_at], datasets, self.tilt[datasets])
        expansions = lanes.expanded([rows.at(x, lanes.monomials) for rows in self.curved])
        entries, (first, second) = self.entries(lanes.monomials, datasets, expansions), layout.pattern.pairs()
        return lanes.log_prior - (entries * x[first] * x[second] / (1 + (first == second))[:, None]).sum(axis=0)


def _columns(layout: RowLayout, data: Batch) -> list[np.ndarray]:
    """The rows' weights and columns, as (rows, data sets or 1, ...)."""
    rows = layout.rows
    if rows.term is None:
        return [np.ones((layout.count, 1)), *(x[0][:, None] for x in rows.columns(1))]
    tiles = data.terms[rows.term].take(data.index)
    shape = len(data), tiles.count
    flat = [np.broadcast_to(x, (*shape, *x.shape[2:])).reshape(-1, *x.shape[2:]) for x in tiles.arrays[1:]]
    columns = [x.reshape(len(data), -1, *x.shape[2:]) for x in rows.columns(shape[0] * shape[1], *flat)]
    weights = np.repeat(tiles.by_row[0], layout.each, axis=1)
    weights = weights[:1] if (weights == weights[:1]).all() else weights
    return [np.ascontiguousarray(x[:, : layout.count].swapaxes(0, 1)) for x in (weights, *columns)]


class Lanes:
    def __init__(self, marginal: Marginal, points: np.ndarray, owners: np.ndarray, tilt: np.ndarray) -> None:
        self._marginal, self._layout, self._curved = marginal, marginal.layout, marginal.curved
        self._points, self._owners, self._tilt = points, owners, tilt
        self.log_prior, self.monomials = self._layout.monomials(points)
        self._densities = []
        for kernel, columns in zip(marginal.kernels, marginal.columns, strict=True):
            weights, *own = (_own(x, owners) for x in columns)
            self._densities.append(kernel.bound(points, weights, own))

    def expanded(self, predictors: Sequence[Sequence[np.ndarray]]) -> list[_Expansion]:
        return [_Expansion(x, density(x, 2)) for x, density in zip(predictors, self._densities, strict=True)]

    def _by_unit(self, values: Iterable[np.ndarray]) -> np.ndarray:
        return reduce(np.add, (rows.by_unit @ x for rows, x in zip(self._curved, values, strict=True)))

    def _factor(self, expansions: Sequence[_Expansion]) -> Factor:
        def made() -> Factor:
            return Factor(self._layout.pattern, self._marginal.entries(self.monomials, self._owners, expansions))

        factor = made()
        if expansions and len(failed := np.flatnonzero(np.isnan(factor.log_integral))):
            for each in expansions:
                each.concave(failed)
            return made()
        return factor

    def _step(self, expansions: list[_Expansion]) -> tuple[list[_Expansion], np.ndarray]:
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
                [np.where(far, (start + x) / 2, x) for start, x in zip(old.at, each, strict=True)]
                for old, each, far in zip(expansions, predictors, overshot, strict=True)
            ]
        tolerance, pattern = self._marginal.tolerance, self._layout.pattern
        is_close = by_unit.sum(axis=0) < tolerance * (pattern.inner + pattern.border)
        return new, is_usable & ~(is_close & (by_unit[:-1].max(axis=0, initial=0) < 20 * tolerance))

    def at_modes(self, start: list[_Expansion]) -> list[_Expansion]:
        if any(kernel.has_hyperparameters for kernel in self._marginal.kernels):
            start = self.expanded([each.at for each in start])
        expansions, is_far = self._step(start)
        active = np.flatnonzero(is_far)
        for _ in range(_MOST_STEPS):
            if not len(active):
                break
            some = Lanes(self._marginal, self._points[active], self._owners[active], self._tilt[active])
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

    def corrected(
        self, expansions: list[_Expansion], rule: Rule, draws: np.ndarray | None, with_tilt: bool
    ) -> Integrated:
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

    def log_likelihoods(self, expansions: list[_Expansion], rule: Rule) -> np.ndarray:
        """Of each unit, with its latent values integrated out, as (units, lanes). There must be no border."""
        layout, pattern, factor = self._layout, self._layout.pattern, self._factor(expansions)
        unknowns, total = factor.mode_given(factor.peak), np.zeros((pattern.units + 1, len(self._owners)))
        for rows, weights, y in self._marginal.normal:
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
        self, factor: Factor, expansions: list[_Expansion], unknowns: np.ndarray, rule: Rule, *, with_slopes: bool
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
            odd = self._by_unit(_dot(own[1], x) for own, x in zip(local, offsets, strict=True))
            even = level + self._by_unit(map(_dot, bends, offsets)) / 2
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
