"""The chance that one study of a given size reaches given precisions."""

from collections.abc import Sequence

import numpy as np

from pymc_samplesize.criteria import Criterion
from pymc_samplesize.simulation.progress import Progress
from pymc_samplesize.simulation.setup import Setup
from pymc_samplesize.simulation.strata import Plain
from pymc_samplesize.simulation.studies import Studies, until_checks_pass

_DATASETS = {"importance": 4096, "hmc": 1024, "pymc": 256}


def success_rates(
    setup: Setup, n: int, goals: Sequence[Criterion], datasets: int | None, progress: Progress
) -> tuple[np.ndarray, int]:
    """The rate for each goal, and the number of studies behind them."""

    def work(studies: Studies) -> tuple[np.ndarray, int]:
        results = studies.checked(n, datasets or _DATASETS[studies.choice(n).rung.engine])
        law = results.law(goals[0])
        return np.array([min(law.all_below(goal.bound), 1) for goal in goals]), len(results)

    return until_checks_pass(setup, Plain(), progress, work)
