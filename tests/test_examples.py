"""The studies in examples/ run, and show what they say they show."""

import re
import runpy
from pathlib import Path

import pymc  # noqa: F401  (it keeps the stderr of its first import, which capsys would close)
import pytest

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.mark.parametrize(("name", "k_star"), [("football_study", "0.254"), ("song_study", "0.73")])
def test_findings_of_the_paper(name, k_star, capsys):
    runpy.run_path(EXAMPLES / f"{name}.py")
    text = capsys.readouterr().out
    assert float(re.search(r"with probability ([\d.]+)%", text)[1]) == pytest.approx(96, abs=0.5)
    *_, apvc, vpvc = map(int, re.findall(r"(\d+)% of subsamples", text))
    assert apvc < 10
    assert vpvc > 95
    undecided = list(map(int, re.findall(r"(\d+)% of priors", text)))
    assert undecided == sorted(undecided, reverse=True)
    assert f"k* = {k_star}" in text
    assert "at most 1.0 and 2.0" in text


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [
        "quickstart",
        "ab_test",
        "dose_finding",
        "survival_trial",
        "cluster_trial",
        "bambi_pilot",
        "longitudinal_trial",
        "subjects_by_items",
    ],
)
def test_the_others_give_a_sure_size(name, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(EXAMPLES / f"{name}.py")
    text = capsys.readouterr().out
    assert re.search(r"Sample size: n = [\d,]+ ", text)
    assert "Quote the interval" not in text
