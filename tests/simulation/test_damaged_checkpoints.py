"""A damaged checkpoint is made again, and never used."""

import hashlib
from pathlib import Path

import numpy as np
import pytest

import pymc_samplesize as pss
from pymc_samplesize.simulation.execution import checkpoint
from small_models import design, linear, linear_variance, variance_at


def flip(path, at):
    contents = bytearray(path.read_bytes())
    contents[at] ^= 1
    path.write_bytes(contents)


def resave(path, change):
    with np.load(path) as saved:
        arrays = dict(saved)
    np.savez(path, **arrays | {"variance": change(arrays["variance"])})


DAMAGES = {
    "empty": lambda path: path.write_bytes(b""),
    "header": lambda path: flip(path, 90),
    "directory": lambda path: flip(path, -100),
    "shape": lambda path: resave(path, lambda x: x[:3]),
    "values": lambda path: resave(path, lambda x: 2 * x),
}


@pytest.mark.parametrize("damage", DAMAGES)
def test_damaged_fits_are_made_again(damage, tmp_path):
    model = linear([0, 1])
    variance_at(design(model, checkpoint=tmp_path), 20)
    sound = {path: path.read_bytes() for path in tmp_path.glob("*.npz")}
    for path in sound:
        DAMAGES[damage](path)
    found = variance_at(design(model, checkpoint=tmp_path), 20)
    assert found == pytest.approx(linear_variance([0, 1] * 10), rel=0.01)
    assert sound and sound == {path: path.read_bytes() for path in sound}


@pytest.mark.parametrize("damage", [lambda x: b"", lambda x: b"\xff\xfe", lambda x: x[:2], lambda x: b"9" + x[1:]])
def test_a_damaged_seed_is_replaced(damage, tmp_path):
    folder, path = checkpoint.Checkpoint(tmp_path), tmp_path / "seed"
    assert [folder.seed(1234), folder.seed(5)] == [1234, 1234]
    path.write_bytes(damage(path.read_bytes()))
    assert [folder.seed(0), folder.seed(7)] == [0, 0]


def test_files_are_named_by_all_of_the_library():
    sources = sorted(Path(pss.__file__).parent.rglob("*.py"))
    assert checkpoint._library() == hashlib.sha256(b"".join(map(Path.read_bytes, sources))).digest()
