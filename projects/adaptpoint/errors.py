"""Faults that the user can mend. The command line prints them without a traceback."""

import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

# What builds a config. An error that passed through any other package is a fault in code.
_BUILDERS = frozenset(
    {"adaptpoint", "mmengine", "mmcv", "mmdet3d", "addict", "torch", "numpy"}
    | sys.stdlib_module_names
)


class InputError(ValueError):
    """A file, config or argument cannot be used. The message names it and the cause."""


class NonFiniteError(InputError):
    """A computation met NaN or infinity."""


def require(condition: object, message: str) -> None:
    """Raise `InputError(message)` unless the condition holds."""
    if not condition:
        raise InputError(message)


@contextmanager
def blaming(cfg: Any) -> Iterator[None]:
    """Report what mmengine raises for an unknown type, option or value as the config's fault.

    An error raised inside the user's own code keeps its traceback.
    """
    try:
        yield
    except InputError:
        raise
    except (KeyError, TypeError, AttributeError, AssertionError, ValueError) as error:
        if _passed_through_users_code(error):
            raise
        cause = str(error.args[0] if error.args else repr(error)).split(" Please check")[0]
        kind = "missing or unknown: " if isinstance(error, KeyError) else ""
        raise InputError(f"{cfg.filename}: {kind}{cause}") from error


def _passed_through_users_code(error: Exception) -> bool:
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    packages = {frame.f_globals.get("__name__", "").partition(".")[0] for frame in frames}
    return not packages <= _BUILDERS
