"""Starting points that do not know the truth."""

import numpy as np

from pymc_samplesize.engines.compiled import CompiledModel


class Starts:
    """Starting points that reach the usual other modes: flipped signs, swapped labels, and anywhere."""

    def __init__(self, model: CompiledModel) -> None:
        parameters = model.functions.parameters
        self._slices = list(parameters.slices.values())
        self._discrete = [parameters.slices[name] for name in parameters.discrete]
        self._prior_draws = np.nan_to_num(parameters.forward_draws[0], posinf=0, neginf=0)

    def __call__(self, truth: np.ndarray, keys: np.ndarray, count: int) -> np.ndarray:
        """(data sets, count, size) points, the first of them the truth."""
        return np.array([self._for(z, np.random.default_rng(key), count) for z, key in zip(truth, keys, strict=True)])

    def _for(self, truth: np.ndarray, rng: np.random.Generator, count: int) -> np.ndarray:
        starts = np.tile(truth, (count, 1))
        for i, start in enumerate(starts[1:]):
            if i % 4 == 0:
                for at in self._slices:
                    start[at] *= rng.choice([-1, 1]) if i else -1
            elif i % 4 == 1 and len(truth) > len(self._slices):
                seed = rng.integers(2**62)
                for at in self._slices:
                    start[at] = np.random.default_rng(seed).permutation(start[at]) if i > 1 else start[at][::-1]
            elif i % 4 == 2:
                start[:] = rng.normal(size=len(truth))
            else:
                start[:] = rng.choice(self._prior_draws)
            for at in self._discrete:
                start[at] = rng.choice(self._prior_draws)[at]
        return starts
