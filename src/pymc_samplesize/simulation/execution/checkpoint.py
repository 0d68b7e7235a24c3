"""Fits kept in a folder, so that a new process can carry on where a killed one stopped."""

import hashlib
import io
import os
from collections.abc import Callable
from functools import cache, lru_cache
from pathlib import Path

import numpy as np

from pymc_samplesize.engines.fits import FitJob, Fits
from pymc_samplesize.files import replacing
from pymc_samplesize.model.read.fingerprint import fingerprint
from pymc_samplesize.model.read.functions import ModelFunctions

_SEAL_BYTES = hashlib.sha256().digest_size
_fingerprint = lru_cache(maxsize=16)(fingerprint)


@cache
def _library() -> bytes:
    sources = sorted(Path(__file__).parents[2].rglob("*.py"))
    return hashlib.sha256(b"".join(source.read_bytes() for source in sources)).digest()


def _seal(path: Path, contents: bytes) -> bytes:
    return hashlib.sha256(path.name.encode() + contents).digest()


def _write(path: Path, contents: bytes) -> None:
    with replacing(path) as draft:
        draft.write_bytes(contents + _seal(path, contents))


def _read(path: Path) -> bytes | None:
    """What was written under this name, or None if it is missing or has changed in any way."""
    try:
        saved = path.read_bytes()
    except FileNotFoundError:
        return None
    contents, seal = saved[:-_SEAL_BYTES], saved[-_SEAL_BYTES:]
    return contents if seal == _seal(path, contents) else None


class Checkpoint:
    """A file is named by a digest of the library, the model, the data and the random numbers that made it."""

    def __init__(self, folder: str | os.PathLike) -> None:
        self._folder = Path(folder).expanduser().resolve()
        self._folder.mkdir(parents=True, exist_ok=True)

    def seed(self, fresh: int) -> int:
        """The seed of the first design that used this folder without one."""
        path = self._folder / "seed"
        if saved := _read(path):
            return int(saved)
        _write(path, f"{fresh}\n".encode())
        return fresh

    def fits(self, functions: ModelFunctions, job: FitJob, method: str, fit: Callable[[], Fits]) -> Fits:
        live = [variable.get_value() for variable in functions.live]
        digest = hashlib.sha256(_library() + _fingerprint(functions) + method.encode() + job.digest(live))
        path = self._folder / f"{digest.hexdigest()[:40]}.npz"
        if saved := _read(path):
            with np.load(io.BytesIO(saved)) as arrays:
                return Fits(**arrays)
        fits, contents = fit(), io.BytesIO()
        np.savez(contents, **vars(fits))
        _write(path, contents.getvalue())
        return fits
