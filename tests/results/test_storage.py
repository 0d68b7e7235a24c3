"""Plans survive a file whole, and bad files are named as such."""

import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest
import xarray as xr
from awkward_plan import ARMS, TARGET, awkward_plan

import pymc_samplesize as pss
from pymc_samplesize.report.storage import VERSION

SAVED = Path(__file__).with_name("plan_format_1.nc")
PLANS = {
    "simulated": awkward_plan,
    "exact": lambda: pss.PoissonDesign(6.25, 2.5).sample_size(pss.VPVC(0.1)),
    "assurance": lambda: pss.BernoulliDesign(1, 1, design_prior=0.5).sample_size(pss.Assurance(within=(0.3, 0.7))),
    "budget": lambda: pss.NormalDesign(alpha=0.4, beta=1, prior_n=1).sample_size(
        pss.WOC(2, probability=0.5), cost=2, budget=99
    ),
}


@pytest.mark.parametrize("name", PLANS)
def test_a_plan_comes_back_whole(name, tmp_path):
    plan = PLANS[name]()
    for file in ("first.nc", "again.nc"):
        plan, before = (plan.to_netcdf(tmp_path / file), pss.load(tmp_path / file))[1], plan
        assert (str(plan), plan.seed, plan.diagnostics, plan.description) == (
            str(before),
            before.seed,
            before.diagnostics,
            before.description,
        )
        assert plan.summary().equals(before.summary())
        xr.testing.assert_equal(plan.simulations, before.simulations)
        xr.testing.assert_equal(plan.curve, before.curve)
    for each, file in ((before, "a.html"), (plan, "b.html")):
        each.report(tmp_path / file)
    assert len((tmp_path / "a.html").read_bytes()) == len((tmp_path / "b.html").read_bytes())
    with pytest.raises(ValueError, match="no PyMC model"):
        plan.verify()


@pytest.mark.parametrize("version", range(1, VERSION + 1))
def test_every_saved_format_opens_without_pymc(version, tmp_path):
    plan = pss.load(saved := SAVED.with_name(f"plan_format_{version}.nc"))
    assert (plan.target, list(plan.arms), plan.criterion) == (TARGET, ARMS, pss.VPVC(0.15))
    assert plan.cost == plan.arms[ARMS[0]] + 4 * plan.arms[ARMS[1]]
    assert plan.simulations["posterior_summary"]["variance"].max() < 0.04
    script = "import sys, pymc_samplesize as pss; pss.load(sys.argv[1]).report(sys.argv[2])"
    script += "; assert 'pymc' not in sys.modules"
    subprocess.run([sys.executable, "-c", script, saved, tmp_path / "plan.html"], check=True)


def test_damage_never_gives_another_plan(tmp_path):
    whole, text, refused = SAVED.read_bytes(), str(pss.load(SAVED)), 0
    rng = np.random.default_rng(0)
    for at in (*rng.integers(len(whole), size=8), whole.index(b'"n_interval": [') + 16):
        (tmp_path / "bad.nc").write_bytes(whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :])
        try:
            assert str(pss.load(tmp_path / "bad.nc")) == text
        except ValueError as error:
            refused += "damaged" in str(error)
    assert refused >= 3


@pytest.mark.parametrize(
    ("content", "message"),
    [("cut", "damaged"), ("text", "not a netCDF"), ("foreign", "not a plan"), ("newer", "Upgrade")],
)
def test_bad_files(content, message, tmp_path):
    path = tmp_path / "file.nc"
    path.write_bytes({"cut": SAVED.read_bytes()[:9000], "text": b"n = 5"}.get(content, SAVED.read_bytes()))
    if content == "foreign":
        xr.Dataset({"x": ("a", [1])}).to_netcdf(path, engine="h5netcdf")
    if content == "newer":
        with h5py.File(path, "r+") as file:
            file.attrs["format_version"] = VERSION + 1
    with pytest.raises(ValueError, match=message):
        pss.load(path)


def test_a_failed_write_leaves_the_old_file(tmp_path, monkeypatch):
    def fail(path, contents):
        path.write_text("half")
        raise OSError("disk full")

    (tmp_path / "plan.nc").write_bytes(b"old")
    monkeypatch.setattr(type(tmp_path), "write_bytes", fail)
    with pytest.raises(OSError, match="disk full"):
        PLANS["exact"]().to_netcdf(tmp_path / "plan.nc")
    assert {file.name: file.read_bytes() for file in tmp_path.iterdir()} == {"plan.nc": b"old"}
