"""Our text prints in cp1252, which Windows uses for redirected output."""

import ast
import os
import subprocess
import sys
from pathlib import Path

import pymc_samplesize as pss

SCRIPT = """
import time
import pymc_samplesize as pss
from pymc_samplesize import progress

design = pss.NormalDesign(sigma=1, prior_sd=10)
plan = design.sample_size(pss.VPVC(0.1))
print(plan, plan.protection, design.asymptotics())
with progress.limited(None, show=True):
    time.sleep(2.1)
    progress.update("fitting", 1, 2)
"""


def test_no_string_needs_more_than_cp1252():
    """Plots may use Greek, and a criterion's symbol is only for them."""
    root, found = Path(pss.__file__).parent, []
    for path in set(root.rglob("*.py")) - set(root.glob("plots/*.py")):
        nodes = list(ast.walk(ast.parse(path.read_text(encoding="utf-8"))))
        exempt = {x.value for x in nodes if isinstance(x, ast.Expr)}
        exempt |= {x.value for x in nodes if isinstance(x, ast.Assign) and ast.unparse(x.targets[0]) == "symbol"}
        texts = [x.value for x in nodes if isinstance(x, ast.Constant) and isinstance(x.value, str) and x not in exempt]
        found += [(path.name, text) for text in texts if text.encode("cp1252", "replace").decode("cp1252") != text]
    assert not found


def test_results_and_the_progress_bar_print():
    settings = os.environ | {"PYTHONIOENCODING": "cp1252"}
    done = subprocess.run([sys.executable, "-c", SCRIPT], env=settings, capture_output=True, encoding="cp1252")
    assert done.returncode == 0, done.stderr
    assert "gamma = 0" in done.stdout
    # Python's stderr escapes what it cannot encode.
    assert "Fitting" in done.stderr and "\\u" not in done.stderr
