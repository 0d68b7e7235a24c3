"""The posterior density of the hyperparameters, with the latent values integrated out."""

from dataclasses import fields
from functools import cache, cached_property

import numpy as np

from pymc_samplesize import progress, tuning
from pymc_samplesize.data.batch import Batch
from pymc_samplesize.engines.mixed.lanes import Integrated, Lanes
from pymc_samplesize.engines.mixed.layout import Layout
from pymc_samplesize.engines.mixed.loaded import LoadedData
from pymc_samplesize.engines.mixed.rules import rule
from pymc_samplesize.engines.mixed.taylor import Taylor

# The values in the largest array of a pass, which should stay in a processor's cache.
_VALUES = 2**17


class Marginal:
    """For data sets that share a ``layout``, each from its ``start``, a value of z.

    ``tilt`` holds each data set's latest gradient of the correction in the border. It centres the border's Gaussian
    on the mode of the integrated density, which with many units is far from the joint mode.
    """

    def __init__(
        self, layout: Layout, data: Batch, start: np.ndarray, tolerance: float = tuning.NEWTON_REMAINDER
    ) -> None:
        self.layout, self.is_gaussian = layout, layout.model.is_gaussian
        self._data = LoadedData(layout, data, tolerance)
        self._rule = cache(lambda level: rule(layout.pattern.unit, level))
        self.tilt = np.zeros((len(data), layout.pattern.border))
        self._start = start
        self._lanes = max(_VALUES // self._data.width, min(16, 2**22 // self._data.width), 1)

    def unknowns(self, z: np.ndarray) -> np.ndarray:
        """By place, as (places, lanes)."""
        values = np.vstack([np.ones(len(z)), z[:, self.layout.model.latent_at].T])
        return values[np.argsort(self.layout.pattern.place)]

    @cached_property
    def _home(self) -> list[Taylor]:
        """Each data set's expansion, from which its lanes take their first step."""
        lanes = Lanes(self._data, self._start[:, self.layout.model.hyper_at], np.arange(len(self.tilt)), self.tilt)
        return lanes.expanded([rows.at(self.unknowns(self._start), lanes.monomials) for rows in self._data.curved])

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
            progress.tick()
            lanes = Lanes(self._data, points[at], owners[at], tilt[at])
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

    def completed(
        self, points: np.ndarray, draws: np.ndarray | None, tilt: np.ndarray | None, *, rng: np.random.Generator
    ) -> np.ndarray:
        """Whole values of z for the first data set, from its hyperparameters and any ``draws`` of the border."""
        model, owners = self.layout.model, np.zeros(len(points), int)
        z = np.empty((len(points), self._start.shape[1]))
        z[:, model.hyper_at] = points
        tilt = self.tilt[owners] if tilt is None else tilt
        draws = rng.normal(size=tilt.shape) if draws is None else draws
        for at in self._passes(len(points)):
            progress.tick()
            lanes = Lanes(self._data, points[at], owners[at], tilt[at])
            expansions = [] if self.is_gaussian else lanes.at_modes([each.take(owners[at]) for each in self._home])
            z[at[:, None], model.latent_at] = lanes.drawn(expansions, draws[at], rng)[self.layout.pattern.place[1:]].T
        return z

    def log_likelihood(self, points: np.ndarray, datasets: np.ndarray, level: int) -> np.ndarray:
        """The log density without the hyperparameters' prior."""
        log_prior = self.layout.monomials(points.reshape(-1, points.shape[2]))[0]
        return self(points, datasets, level).log_density - log_prior.reshape(points.shape[:2])

    def unit_log_likelihoods(self, points: np.ndarray, datasets: np.ndarray, level: int) -> np.ndarray:
        """At (data sets, points, size), along a last axis."""
        owners, found = np.repeat(datasets, points.shape[1]), []
        for at in self._passes(len(owners)):
            lanes = Lanes(self._data, points.reshape(len(owners), -1)[at], owners[at], self.tilt[owners[at]])
            expansions = [] if self.is_gaussian else lanes.at_modes([each.take(owners[at]) for each in self._home])
            found.append((lanes.unit_log_likelihoods(expansions, self._rule(level)) + 0 * lanes.log_prior).T)
        return np.concatenate(found).reshape(*points.shape[:2], -1)

    def _passes(self, lanes: int) -> list[np.ndarray]:
        return np.array_split(np.arange(lanes), -(-lanes // self._lanes))

    def joint(self, z: np.ndarray, datasets: np.ndarray) -> np.ndarray:
        """The log density of whole values of z, up to a constant, as this form of the model has it."""
        layout, x = self.layout, self.unknowns(z)
        lanes = Lanes(self._data, z[:, layout.model.hyper_at], datasets, self.tilt[datasets])
        expansions = lanes.expanded([rows.at(x, lanes.monomials) for rows in self._data.curved])
        entries, (first, second) = self._data.entries(lanes.monomials, datasets, expansions), layout.pattern.pairs()
        return lanes.log_prior - (entries * x[first] * x[second] / (1 + (first == second))[:, None]).sum(axis=0)
