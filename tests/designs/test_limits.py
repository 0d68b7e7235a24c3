"""Input past a stated limit is refused at once, in a process that has little memory and processor time."""

import subprocess
import sys

import pytest

SCRIPT = """
import resource
import numpy as np, pymc as pm, pymc_samplesize as pss

with pm.Model() as model:
    pm.Poisson("y", pm.math.exp(pm.Normal("effect", pm.Data("centre", 0.0))), observed=[0, 0])
designs = pss.PoissonDesign(2, 1), pss.Design(model, "effect", progressbar=False)
goal, many = pss.VPVC(0.1), np.linspace(1, 2, 1000)
used = resource.getrusage(resource.RUSAGE_SELF)
resource.setrlimit(resource.RLIMIT_DATA, (3 * 2**30,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (int(used.ru_utime + used.ru_stime) + 60,) * 2)
calls = [
    lambda x: x.simulate(10, datasets=10**9),
    lambda x: x.precision(10, datasets=10**9),
    lambda x: x.operating_characteristics(10, goal, datasets=10**9),
    lambda x: x.sequential(goal, [5, 10], datasets=10**9),
    lambda x: x.coverage(10, datasets=10**9),
    lambda x: x.sensitivity(goal, {"alpha": many, "beta": many}),
    lambda x: x.success_rate(range(1, 1000), many),
    lambda x: x.precision(range(1, 10**10)),
    lambda x: x.precision(10**19),
]
for call, design in [*((call, x) for call in calls for x in designs), (lambda x: x.coverage(10**12), designs[0])]:
    try:
        call(design)
        print("no refusal")
    except ValueError as error:
        print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="It needs Linux's resource limits.")
def test_each_limit_is_stated():
    run = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True, check=True)
    lines = run.stdout.splitlines()
    assert len(lines) == 19
    assert [line for line in lines if "at most" not in line and "the limit is" not in line] == []
