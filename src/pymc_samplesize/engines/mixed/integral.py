"""A mixed model's form, ready for any data sets, and proved against the model's own density."""

import hashlib
import threading
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import cached_property

import numpy as np
import pytensor.tensor as pt
from cachetools import LRUCache

from pymc_samplesize import tuning
from pymc_samplesize.data.batch import Batch, Tiles
from pymc_samplesize.engines.compiled import CompiledModel
from pymc_samplesize.engines.density import NotDifferentiable
from pymc_samplesize.engines.mixed.layout import Layout
from pymc_samplesize.engines.mixed.marginal import Marginal
from pymc_samplesize.errors import reraise_if_ours
from pymc_samplesize.model.graph.polynomial import TooDense
from pymc_samplesize.model.graph.to_numpy import Formula
from pymc_samplesize.model.graph.tools import without_checks
from pymc_samplesize.model.read.mixed import MixedModel, NotMixed
from pymc_samplesize.wording import listed


class Integral:
    """Raises ``NotDifferentiable`` where the latent values cannot be integrated out. Those ``kept`` are not."""

    def __init__(self, compiled: CompiledModel, kept: Collection[str] = ()) -> None:
        self._store, self._functions, self._kept = compiled.store, compiled.functions, kept
        self._layouts: LRUCache = LRUCache(8)
        self._lock, self._obstacle, self._is_proved = threading.RLock(), "", False
        self._model: MixedModel | None = None

    @property
    def model(self) -> MixedModel:
        with self._reading():
            self._model = self._model or MixedModel(self._functions, self._kept)
            return self._model

    @contextmanager
    def _reading(self) -> Iterator[None]:
        with self._lock:
            if self._obstacle:
                raise NotDifferentiable(self._obstacle)
            try:
                yield
            except (NotMixed, NotDifferentiable) as error:
                self._obstacle = str(error)
            except TooDense:
                self._obstacle = "its latent values are too many, and too closely linked, to be integrated out"
            # Taking a graph apart can fail anywhere in PyTensor or PyMC.
            except Exception as error:
                reraise_if_ours(error)
                self._obstacle = f"its likelihood could not be taken apart ({error!r})"
            if self._obstacle:
                raise NotDifferentiable(self._obstacle)

    def refuse_if_partial(self) -> None:
        """What is left must be few enough, and smooth enough, to be sampled by importance."""
        if left := set(self._functions.latent.effects) - set(self.model.names):
            raise NotDifferentiable(f"{listed(sorted(left))} cannot be integrated out")
        if len(self.model.hyper_at) > tuning.MOST_HYPERPARAMETERS:
            raise NotDifferentiable(f"more than {tuning.MOST_HYPERPARAMETERS} parameters cannot be integrated out")

    def marginals(
        self, data: Batch, start: np.ndarray, tolerance: float = tuning.NEWTON_REMAINDER
    ) -> Iterator[tuple[np.ndarray, Marginal]]:
        """For each run of data sets that share their covariates, their positions and their density."""
        everything = np.arange(len(data))
        for at in [everything] if share_covariates(data) else everything[:, None]:
            terms = [term.take(data.index[at]) for term in data.terms]
            used = [1 + int(np.flatnonzero(term.by_row[0].any(axis=0)).max(initial=0)) for term in terms]
            key = hashlib.sha256(b"".join(x[0].tobytes() for term in terms for x in term.inputs)).digest(), *used
            some = Batch(terms, np.arange(len(at)))
            with self._reading():
                if key not in self._layouts:
                    self._layouts[key] = Layout(self.model, terms, used, self._store)
                layout = self._layouts[key]
                if not self._is_proved:
                    self._prove(Marginal(layout, some, start[at]), terms, start[at])
            yield at, Marginal(layout, some, start[at], tolerance)

    def _prove(self, marginal: Marginal, terms: list[Tiles], start: np.ndarray) -> None:
        """Near some data set's start, the log density must change just as PyMC's does."""
        rng = np.random.default_rng(0)
        for dataset, z in enumerate(start[:16]):
            points = z + rng.normal(size=(3, len(z))) * np.array([[0], [0.02], [0.2]])
            expected = np.array([self._as_written(point, terms, dataset) for point in points])
            if np.isfinite(expected).all() and np.abs(expected).max() < 1e9:
                gaps = marginal.joint(points, np.full(3, dataset)) - expected
                if not np.ptp(gaps) < 1e-4 + 1e-8 * np.abs(expected).max():
                    raise NotMixed("its density could not be reproduced from linear predictors")
                self._is_proved = True
                return
        raise NotMixed("its density could not be evaluated as it is written")

    def _as_written(self, z: np.ndarray, terms: list[Tiles], dataset: int) -> float:
        prior, *likelihoods = self._formulas
        total = float(prior(z)[0])
        for formula, tiles in zip(likelihoods, terms, strict=True):
            for weights, *arrays in zip(*(x[dataset % len(x)] for x in tiles.arrays), strict=True):
                total += np.where(weights > 0, weights * formula(z, *arrays)[0], 0).sum()
        return total

    @cached_property
    def _formulas(self) -> list[Formula]:
        parameters = self._functions.parameters
        prior = pt.add(*(x.sum() for x in parameters.written_factors), 0.0)
        graphs = [([], prior), *(([*x.inputs, *x.outcomes], x.written) for x in self._functions.terms)]
        return [
            Formula([parameters.z, *inputs], without_checks(parameters.in_terms_of_z([graph])))
            for inputs, graph in graphs
        ]


def share_covariates(data: Batch) -> bool:
    return all(len(x) == 1 or (x[data.index] == x[data.index[0]]).all() for term in data.terms for x in term.inputs)
