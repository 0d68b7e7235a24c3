"""A plan's engine set beside plain ``pm.sample`` on the same fresh data sets."""

from dataclasses import dataclass

import numpy as np
import xarray as xr

from pymc_samplesize.results.plottable import Plottable

_SLIGHT = 0.05


@dataclass(frozen=True, repr=False)
class Verification(Plottable):
    """The result of ``Plan.verify``.

    Attributes
    ----------
    table : xarray.Dataset
        For each data set: the posterior variance from the engine (``u2``) and from ``pm.sample``
        (``u2_reference``), and ArviZ's ``r_hat``, ``ess`` and the ``divergences`` of the latter.
    """

    n: int
    engine: str
    table: xr.Dataset

    @property
    def _ratios(self) -> tuple[np.ndarray, np.ndarray]:
        ours, theirs = (self.table[name].values for name in ("u2", "u2_reference"))
        ratio = ours.mean(axis=0) / theirs.mean(axis=0)
        return ratio, (ours - ratio * theirs).std(axis=0, ddof=1) / np.sqrt(len(ours)) / theirs.mean(axis=0)

    @property
    def ratio(self) -> float:
        """The engine's mean posterior variance over that of ``pm.sample``, for the element furthest from 1."""
        ratios = self._ratios[0]
        return float(ratios[np.argmax(np.abs(ratios - 1))])

    @property
    def ratio_se(self) -> float:
        ratios, errors = self._ratios
        return float(errors[np.argmax(np.abs(ratios - 1))])

    @property
    def agrees(self) -> bool:
        """Whether every ratio is within 5% of 1, or within three standard errors."""
        ratios, errors = self._ratios
        return bool((np.abs(ratios - 1) <= np.maximum(_SLIGHT, 3 * errors)).all())

    def __repr__(self) -> str:
        table = self.table
        return (
            f"pm.sample {'agrees' if self.agrees else 'DISAGREES'} with the {self.engine} engine on "
            f"{table.sizes['dataset']} fresh studies of n = {self.n:,}.\n"
            f"  Ratio of mean posterior variances: {self.ratio:.3f} ± {self.ratio_se:.3f}\n"
            f"  pm.sample: largest R-hat {table['r_hat'].max():.3f}, smallest ESS {table['ess'].min():.0f}, "
            f"{int(table['divergences'].sum())} divergences"
        )
