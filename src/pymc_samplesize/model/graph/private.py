"""Every use of another library's private or unstated behaviour. Each has a test, which fails if that changes."""

import importlib
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import jax
import joblib
import numpy as np
import pytensor.link.jax
from arviz_stats.base import array_stats
from pymc.distributions.shape_utils import _change_dist_size
from pymc.distributions.transforms import _default_transform
from pytensor.graph import Variable

_BACKEND = "pytensor.link.jax.dispatch"
_private_modules: dict[str, Any] = {}
_lock = threading.Lock()


@contextmanager
def jax_backend() -> Iterator[Any]:
    """PyTensor's JAX back end, leaving JAX's global precision as it was.

    Importing the back end turns on 64-bit JAX for the whole process, and PyMC's own JAX samplers count
    on that. So unless the user has imported it, we keep our copy private and undo the switch.
    """
    with _lock:
        if _BACKEND in sys.modules:
            yield sys.modules[_BACKEND]
            return
        # The thread's own setting must not be mistaken for the global one.
        found: list[bool] = []
        reader = threading.Thread(target=lambda: found.append(jax.config.read("jax_enable_x64")))
        reader.start()
        reader.join()
        sys.modules.update(_private_modules)
        try:
            yield importlib.import_module(_BACKEND)
        finally:
            jax.config.update("jax_enable_x64", found[0])
            for name in [name for name in sys.modules if name.startswith(_BACKEND)]:
                _private_modules[name] = sys.modules.pop(name)
            vars(pytensor.link.jax).pop("dispatch", None)


def is_default_transform(transform: Any, prior: Variable) -> bool:
    default = _default_transform(prior.owner.op, prior)
    if default is None or transform.name != default.name:
        return False
    # An interval's bounds are the distribution's own only where PyMC's function supplies them.
    return getattr(getattr(transform, "args_fn", None), "__name__", "") != "bounds_fn"


def resizes(kind: type) -> Callable[[Any], Any]:
    """Decorate a function ``(op, rv, new_size, expand)`` to have PyMC change the size of this kind of Op with it."""
    return _change_dist_size.register(kind)


def pareto_k(log_weights: np.ndarray) -> float:
    """ArviZ negates its input without saying so."""
    return float(array_stats.psislw(-log_weights)[1])


def forks(executor: Any) -> bool:
    """Whether a process pool starts its workers by forking."""
    context = getattr(executor, "_mp_context", None)
    if isinstance(executor, joblib.Parallel) and isinstance(executor._backend, joblib.parallel.MultiprocessingBackend):
        context = None if executor.n_jobs == 1 else executor._backend_kwargs["context"]
    return context is not None and context.get_start_method() == "fork"
