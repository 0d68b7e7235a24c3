"""The ways in which planning is refused."""

import traceback
from typing import Any


class ModelError(ValueError):
    """The model cannot be planned as given. The message names the variable, the cause and the remedy."""


class Unreachable(ValueError):
    """No sample size up to the limit meets the criterion. The message gives what can be reached."""


class Obstacle(ModelError):
    """With the options that are ``assumed``, the model can be read further, to find what else is in the way."""

    def __init__(self, message: str, **assumed: Any) -> None:
        super().__init__(message)
        self.assumed = assumed


class OutOfTime(TimeoutError):
    """``max_time`` passed before there was any answer. The same call on the same design carries on."""


class OutsideSupport(ModelError):
    """A true value was stated that the model's prior rules out."""


class NoClosedForm(ModelError):
    """A conjugate family has no exact law under this design prior, though simulation could take it."""


class NoNull(ModelError):
    """It is not known at which true values a type I error is to be found."""


class NoLimit(ModelError):
    """n u² has no finite limit that the Fisher information gives."""


class NoVariance(ModelError):
    """The target's posterior has no variance."""


class SizeRefused(ModelError):
    """The model cannot be built, or cannot be fitted in reasonable time, at this size."""


class Unmeasurable(ModelError):
    """Simulation cannot show whether this criterion holds."""


class TooFewRows(ValueError):
    """A subsample was asked for that is larger than the data."""


class Unreliable(ModelError):
    """Too many studies fail the checks of every engine."""


def reraise_if_ours(error: Exception) -> None:
    """For a handler meant for failures of the user's code or of PyTensor, which must not hide a fault in ours."""
    *_, (frame, _) = traceback.walk_tb(error.__traceback__)
    is_misuse = isinstance(error, TypeError | AttributeError | NameError | KeyError)
    if isinstance(error, MemoryError) or (
        is_misuse and frame.f_globals.get("__name__", "").startswith(f"{__package__}.")
    ):
        raise error
