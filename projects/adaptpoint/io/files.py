"""Reading and writing with errors that name the file, and writes that are all or nothing."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ..errors import InputError, require

PathLike = str | os.PathLike[str]


def existing_file(path: PathLike) -> Path:
    """The path, unless it is missing or a folder."""
    path = Path(path)
    require(not path.is_dir(), f"{path}: is a folder, not a file")
    require(path.exists(), f"{path}: no such file")
    return path


def existing_folder(path: PathLike, hint: str = "") -> Path:
    """The path, unless it is no folder. `hint` then ends the message."""
    require(Path(path).is_dir(), f"{path}: no such folder{hint}")
    return Path(path)


def read_text(path: PathLike) -> str:
    """A UTF-8 file, with or without a byte-order mark."""
    try:
        return existing_file(path).read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path}: is not UTF-8 text; save it as UTF-8") from None


def read_data_text(path: PathLike) -> str:
    """Text of which only the numbers and keywords count, so a comment may hold any bytes."""
    text = existing_file(path).read_text(encoding="utf-8-sig", errors="surrogateescape")
    require("\0" not in text[:200], f"{path}: is not UTF-8 text; save it as UTF-8")
    return text


def read_lines(path: PathLike) -> list[str]:
    """The lines that are not blank, stripped."""
    return [line.strip() for line in read_text(path).splitlines() if line.strip()]


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Give a scratch path that takes the place of `path` once the block has written all of it."""
    path = Path(path)
    scratch = path.with_name(f".{path.name}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield scratch
        with scratch.open("r+b") as file:
            os.fsync(file.fileno())
        scratch.replace(path)
    except OSError as error:
        raise InputError(f"{path}: cannot be written: {error.strerror or error}") from error
    finally:
        if scratch.exists():
            scratch.unlink()
