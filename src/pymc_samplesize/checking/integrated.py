"""The likelihood of a mixed model's own data, with its latent effects integrated out."""

import numpy as np

from pymc_samplesize.data.batch import Batch, Tiles
from pymc_samplesize.engines.compiled import CompiledModel
from pymc_samplesize.engines.density import NotDifferentiable
from pymc_samplesize.engines.mixed.integral import Integral
from pymc_samplesize.engines.mixed.rules import LEVELS
from pymc_samplesize.model.read.likelihood import Likelihood
from pymc_samplesize.wording import listed

# A profile is found by differences, so the effects' modes must be all but exact.
_TOLERANCE = 1e-10


class IntegratedLikelihood:
    """Like ``Likelihood``, for the entries of z ``at``. ``centre`` is a typical z. Raises ``NotDifferentiable``."""

    def __init__(self, likelihood: Likelihood, centre: np.ndarray) -> None:
        functions, self._centre = likelihood.functions, centre
        effects, self._target = functions.latent.names, likelihood.target
        integral = Integral(CompiledModel(functions), set(functions.parameters.names) - set(effects))
        if left := [name for name in effects if name not in integral.model.names]:
            raise NotDifferentiable(f"{listed(left)} does not enter through linear predictors")
        [term], self.at = functions.terms, integral.model.hyper_at
        data = Batch([Tiles(np.ones((1, 1, 1)), [], [y[None, None] for y in term.template_outcomes])], np.zeros(1, int))
        [(self._one, self._marginal)] = integral.marginals(data, centre[None], _TOLERANCE)
        for _ in range(3):
            self._marginal.move_to(centre[None, self.at], self._one, LEVELS - 2)

    def __call__(self, points: np.ndarray) -> np.ndarray:
        return self._marginal.log_likelihood(points[None], self._one, LEVELS - 2)[0]

    def log_prior(self, points: np.ndarray) -> np.ndarray:
        return self._marginal.layout.monomials(points)[0]

    def target(self, points: np.ndarray) -> np.ndarray:
        z = np.tile(self._centre, (len(points), 1))
        z[:, self.at] = points
        return self._target(z)
