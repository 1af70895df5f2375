"""Where `predict` writes labelled copies of its scans, and what it writes into them."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..errors import InputError, require
from ..io.labelled import FIELD_NAME, write_labelled
from ..io.tables import Array, Columns

_NO_PART_WORD = "NA"


class Source(NamedTuple):
    file: str  # as it was given
    name: Path  # from the folder that was given, or else the file's name alone


def plan_copies(
    sources: Sequence[Source], folders: Sequence[Path], out: Path, overwrite: bool
) -> dict[Path, Path]:
    """The file that each source is copied to. Any loss of data is refused before work starts.

    Args:
        sources: The scans.
        folders: Those that were given, and so hold some of the scans.
        out: The folder for the copies.
        overwrite: Whether a copy may replace a file that is no source.
    """
    require(out.is_dir() or not out.exists(), f"{out}: is a file; --out takes a folder")
    for folder in folders:
        require(
            not out.resolve().is_relative_to(folder.resolve()),
            f"{out}: is within the scans of {folder}; write the copies elsewhere",
        )
    targets = {Path(file): out / name for file, name in sources}
    given = {_identity(path) for path in targets if path.exists()}
    claimed: dict[Path, Path] = {}
    for path, target in targets.items():
        if (other := claimed.setdefault(target, path)).resolve() != path.resolve():
            raise InputError(
                f"{other} and {path} would both be written to {target}; give a folder that holds "
                "both, or label them in separate commands"
            )
        if target.exists():
            require(
                _identity(target) not in given,
                f"{target}: is one of the scans, and never written over; choose another --out",
            )
            require(overwrite, f"{target}: exists; choose another --out, or add --overwrite")
    return targets


def _identity(path: Path) -> tuple[int, int]:
    """The same under every link to a file."""
    status = path.stat()
    return status.st_dev, status.st_ino


def writable_field(trained_on: str | None) -> str:
    """A name that every format takes, and that finds the training files' field where it exists."""
    field = re.sub(r"\W+", "_", re.sub(r"(?i)^scalar_", "", trained_on or "")).strip("_")
    return field if FIELD_NAME.fullmatch(field) else "label"


def write_parts(
    source: Path,
    target: Path,
    parts: Array,
    labels: Sequence[int | str],
    field: str,
    columns: Columns,
) -> None:
    """Copy a scan, with its points' parts as the training files spell them.

    Args:
        source, target, field, columns: As for `write_labelled`.
        parts: An index into `labels` for each row, or −1 for one without a position.
        labels: Whole numbers or words. A format that cannot hold words gets the indices.
    """
    numbers = [label for label in labels if isinstance(label, int)]
    if len(numbers) == len(labels):
        no_part = min(0, *numbers) - 1
        write_labelled(source, target, np.array([*numbers, no_part])[parts], field, columns)
    else:
        write_labelled(source, target, parts, field, columns, [*map(str, labels), _NO_PART_WORD])
