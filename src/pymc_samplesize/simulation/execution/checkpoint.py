"""Fits kept in a folder, so that a new process can carry on where a killed one stopped."""

import hashlib
import os
import zipfile
from collections.abc import Callable, Iterable
from functools import cache, lru_cache
from pathlib import Path

import numpy as np

from pymc_samplesize.engines.fits import Fits
from pymc_samplesize.files import replacing
from pymc_samplesize.model.read.fingerprint import fingerprint
from pymc_samplesize.model.read.functions import ModelFunctions

_fingerprint = lru_cache(maxsize=16)(fingerprint)


@cache
def _library() -> bytes:
    sources = sorted(Path(__file__).parents[1].rglob("*.py"))
    return hashlib.sha256(b"".join(source.read_bytes() for source in sources)).digest()


class Checkpoint:
    """A file is named by a digest of the library, the model, the data and the random numbers that made it."""

    def __init__(self, folder: str | os.PathLike) -> None:
        self._folder = Path(folder).expanduser().resolve()
        self._folder.mkdir(parents=True, exist_ok=True)

    def seed(self, fresh: int) -> int:
        """The seed of the first design that used this folder without one."""
        if not (path := self._folder / "seed").exists():
            with replacing(path) as draft:
                draft.write_text(str(fresh))
        return int(path.read_text())

    def fits(self, functions: ModelFunctions, inputs: Iterable[np.ndarray], fit: Callable[[], Fits]) -> Fits:
        digest = hashlib.sha256(_library() + _fingerprint(functions))
        for x in (*inputs, *(variable.get_value() for variable in functions.live)):
            digest.update(f"{x.shape}{x.dtype}".encode() + x.tobytes())
        path = self._folder / f"{digest.hexdigest()[:40]}.npz"
        try:
            with np.load(path) as saved:
                return Fits(**saved)
        except (OSError, EOFError, ValueError, TypeError, zipfile.BadZipFile):
            fits = fit()
        with replacing(path) as draft, draft.open("wb") as file:
            np.savez(file, **vars(fits))
        return fits
