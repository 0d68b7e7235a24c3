"""The two ways in which planning is refused."""


class ModelError(ValueError):
    """The model cannot be planned as given. The message names the variable, the cause and the remedy."""


class Unreachable(ValueError):
    """No sample size up to the limit meets the criterion. The message gives what can be reached."""
