"""Faults that the user can mend. The command line prints them without a traceback."""


class InputError(ValueError):
    """A file, config or argument cannot be used. The message names it and the cause."""


class NonFiniteError(InputError):
    """A computation met NaN or infinity."""


def require(condition: object, message: str) -> None:
    if not condition:
        raise InputError(message)
