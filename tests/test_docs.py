"""The manual builds, and its code and the README's run."""

import doctest
import re
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
CODE = re.compile(r"(?<!<!-- not run -->\n)```python\n(.*?)```", re.DOTALL)
GUIDES = [page for page in sorted((ROOT / "docs").glob("*.md")) if CODE.search(page.read_text(encoding="utf-8"))]
SOURCE = ROOT / "src"
WITH_EXAMPLES = [
    ".".join(file.relative_to(SOURCE).with_suffix("").parts)
    for file in sorted(SOURCE.rglob("*.py"))
    if ">>>" in file.read_text(encoding="utf-8")
]


def run(page):
    names = {}
    exec("\n".join(CODE.findall(page.read_text(encoding="utf-8"))), names)
    return names


@pytest.mark.parametrize("page", GUIDES, ids=lambda page: page.stem)
def test_the_code_of_each_guide_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = run(page)
    assert "pss" in names
    if page.stem == "tutorial":
        assert names["plan"].n == pytest.approx(350, rel=0.04)
    if page.stem == "interim":
        assert names["result"].type_one_error == pytest.approx(0.05, abs=0.012)


def test_the_readme_shows_its_real_output():
    shown = re.search(r"Sample size: n = ([\d,]+)", (ROOT / "README.md").read_text(encoding="utf-8"))[1]
    assert run(ROOT / "README.md")["plan"].n == pytest.approx(int(shown.replace(",", "")), rel=0.02)


@pytest.mark.parametrize("module", WITH_EXAMPLES)
def test_docstring_examples(module):
    result = doctest.testmod(import_module(module))
    assert (result.failed, result.attempted > 0) == (0, True)


def test_the_manual_builds_with_no_warnings(tmp_path):
    subprocess.run([sys.executable, "-m", "sphinx", "-W", "-q", ROOT / "docs", tmp_path], check=True)
    assert "from_pilot" in (tmp_path / "api.html").read_text(encoding="utf-8")
