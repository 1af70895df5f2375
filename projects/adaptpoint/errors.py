"""Faults that the user can mend. The command line prints them without a traceback."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


class InputError(ValueError):
    """A file, config or argument cannot be used. The message names it and the cause."""


class NonFiniteError(InputError):
    """A computation met NaN or infinity."""


def require(condition: object, message: str) -> None:
    if not condition:
        raise InputError(message)


@contextmanager
def blaming(cfg: Any) -> Iterator[None]:
    """Report what mmengine raises for an unknown type, option or value as the config's fault."""
    try:
        yield
    except InputError:
        raise
    except (KeyError, TypeError, AttributeError, AssertionError, ValueError) as error:
        cause = str(error.args[0] if error.args else repr(error)).split(" Please check")[0]
        kind = "missing or unknown: " if isinstance(error, KeyError) else ""
        raise InputError(f"{cfg.filename}: {kind}{cause}") from error
