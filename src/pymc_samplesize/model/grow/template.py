"""A model cut into its variables, from which a builder makes it again at other sizes."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph import Variable
from pytensor.graph.traversal import ancestors
from pytensor.tensor.random.type import RandomType

from pymc_samplesize.model.graph.resize import resize
from pymc_samplesize.model.graph.rewrites import simplified
from pymc_samplesize.model.graph.to_numpy import Formula, fold
from pymc_samplesize.model.grow.censoring import Censoring, within_bounds
from pymc_samplesize.model.read.frozen import WEIGHTS, FrozenModel, stable_density
from pymc_samplesize.model.read.observed import read_observed
from pymc_samplesize.model.read.outcome import Observed
from pymc_samplesize.model.read.parameters import Parameters, Values
from pymc_samplesize.model.read.targets import Target
from pymc_samplesize.model.read.unseen import unseen_in_words
from pymc_samplesize.sizes import Point

TARGET = "the target"

# What stands for each variable that is already in the new model.
type Known = dict[Variable, Variable]


class Template(ABC):
    """Called with sizes by axis, it gives the model. ``local`` names the free variables that grow."""

    local: list[str]

    def __init__(self, frozen: FrozenModel, parameters: Parameters, target: Target, censoring: Any = None) -> None:
        self._frozen, self._parameters, self._target = frozen, parameters, target.elements
        self._bounds = {} if censoring is None else Censoring(frozen, censoring).for_all_rows()
        self._observed = self._read(frozen)
        self._priors = dict(zip(parameters.names, fold(list(parameters.priors.values()))[0], strict=True))
        self._potentials = fold([frozen.factor(x) for x in frozen.potentials])[0]

    def _read(self, frozen: FrozenModel, *, as_written: bool = False) -> list[Observed]:
        observed, _ = read_observed(frozen, self._bounds, as_written=as_written)
        return [within_bounds(each, self._bounds) for each in observed]

    @abstractmethod
    def __call__(self, point: Point) -> pm.Model: ...

    @property
    def unseen_in_words(self) -> list[str]:
        return unseen_in_words(self._observed)

    def _assembled(
        self,
        prior: Callable[[str, Known], Variable],
        outcome: Callable[[Observed, Known], tuple[Variable, Callable[[np.ndarray], np.ndarray]]],
        other: Callable[[Variable, Known], Variable],
    ) -> pm.Model:
        """From each variable's new distribution. ``outcome`` also says how to grow an array like the observed one."""
        graphs = [*self._priors.values(), *(each.rv for each in self._observed)]
        known = {
            x: pt.random.shared_rng(seed=0)
            for x in ancestors(graphs)
            if x.owner is None and isinstance(x.type, RandomType)
        }
        with pm.Model(model=None) as model:
            for name in self._priors:
                transform = self._frozen.model.rvs_to_transforms[self._frozen.model[name]]
                is_custom = name in self._parameters.custom_transforms or transform is None
                options = {"default_transform": transform} if is_custom else {}
                known[self._parameters.theta[name]] = model.register_rv(prior(name, known), name, **options)
            for each in self._observed:
                rv, grown = outcome(each, known)
                known[each.stand_in] = model.register_rv(rv, each.name, observed=grown(each.values))
                if each.weights is not None:
                    setattr(rv.tag, WEIGHTS, grown(each.weights.data))
            for potential, graph in zip(self._frozen.potentials, self._potentials, strict=True):
                is_held = potential in self._frozen.collected
                pm.Potential(potential.name, resize([graph], known, {})[0] if is_held else other(graph, known))
            pm.Deterministic(TARGET, other(self._target, known))
        return model

    def _density_and_target(self, theta: Values, model: pm.Model | None = None) -> list[np.ndarray]:
        """At the observed values, in the template or in a ``model`` that was built from it."""
        frozen = self._frozen if model is None else FrozenModel(model)
        target = self._target if model is None else frozen.copy([model[TARGET]])[0]
        terms = [pm.logp(frozen.distribution(name), x, warn_rvs=False).sum() for name, x in frozen.theta.items()]
        observed = self._read(frozen, as_written=True)
        terms += [pm.logp(each.rv, each.stand_in, warn_rvs=False).sum() for each in observed]
        inputs = [*frozen.theta.values(), *(each.stand_in for each in observed)]
        formula = Formula(inputs, [*simplified(stable_density([pt.add(*terms)])), target])
        return formula(*(theta[name] for name in frozen.theta), *(each.values for each in observed))
