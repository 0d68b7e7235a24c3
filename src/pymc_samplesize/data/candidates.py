"""The rows among which a study's shares are to be chosen."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from pymc_samplesize import arguments
from pymc_samplesize.data.frames import columns_of
from pymc_samplesize.errors import ModelError
from pymc_samplesize.sizes import by_axis, label_of

MOST_CANDIDATES, MOST_ROWS = 1000, 10**6


def refuse_many_rows(count: int) -> None:
    if count > MOST_ROWS:
        raise ModelError(
            f"The candidates times the rows of the other covariates can be at most {MOST_ROWS:,}, not {count:,}. "
            "Give fewer of either."
        )


@dataclass(frozen=True, eq=False)
class Candidates:
    """``frame`` has a row for each, and ``labels`` a name."""

    frame: pd.DataFrame
    labels: tuple[str, ...]

    @classmethod
    def of(cls, choose: Any) -> Self:
        """A dict gives every combination of its values."""
        columns = {str(name): np.asarray(x) for name, x in columns_of(choose, "choose").items()}
        if not columns or any(x.ndim != 1 or not len(x) or pd.isna(x).any() for x in columns.values()):
            raise ValueError('choose must give lists of values with none missing, as in choose={"dose": [0, 10, 50]}.')
        lengths = list(map(len, columns.values()))
        is_grid = isinstance(choose, Mapping)
        arguments.count("The number of candidates", math.prod(lengths) if is_grid else lengths[0], 2, MOST_CANDIDATES)
        frame = (
            pd.MultiIndex.from_product(columns.values(), names=columns).to_frame() if is_grid else pd.DataFrame(columns)
        )
        labels = pd.Index(
            [", ".join(f"{name}={label_of(x)}" for name, x in row.items()) for row in frame.to_dict("records")]
        )
        return cls(frame[~labels.duplicated()].reset_index(drop=True), tuple(labels.unique()))

    def crossed(self, others: Any) -> tuple[pd.DataFrame, tuple[str, ...]]:
        """Each candidate with every row of the ``others``, and the label of each of those rows."""
        if callable(others):
            raise ModelError("choose cannot be combined with a covariates function. Give covariates= a table of rows.")
        kept = pd.DataFrame(
            {name: np.asarray(x) for name, x in columns_of(others, "covariates").items() if name not in self.frame}
        )
        if kept.empty:
            return self.frame, self.labels
        refuse_many_rows(len(self.frame) * len(kept))
        return self.frame.merge(kept, how="cross"), tuple(np.repeat(self.labels, len(kept)).tolist())

    def prices(self, cost: Any) -> np.ndarray:
        """Of one row at each. A function takes a candidate's values as keywords."""
        if callable(cost):
            cost = [cost(**row) for row in self.frame.to_dict("records")]
        elif isinstance(cost, Mapping):
            given = by_axis("cost", cost, self.labels)
            cost = [given[label] for label in self.labels if label in given]
        elif not np.ndim(cost):
            cost = [1 if cost is None else cost] * len(self.labels)
        if len(cost) != len(self.labels):
            raise ValueError(f"cost must give the price of one row at each of the {len(self.labels)} candidates.")
        return np.array([arguments.positive("cost", x) for x in cost])
