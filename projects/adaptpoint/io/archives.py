"""Zip files, tar files and folders, read alike. Nothing in them can reach outside the target."""

import lzma
import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Any, NamedTuple

from ..errors import InputError, require
from ..progress import tracked

_DAMAGED = (zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError, EOFError)


class Member(NamedTuple):
    """A regular file. An archive's links and devices are never members."""

    name: PurePosixPath
    size: int
    open: Callable[[], Any]


@contextmanager
def opened(path: Path) -> Iterator[list[Member]]:
    require(path.exists(), f"{path}: no such file or folder")
    try:
        if path.is_dir():
            yield [
                _member(path, str(own.relative_to(path)), own.stat().st_size, own.open, "rb")
                for own in sorted(path.rglob("*"))
                if own.is_file()
            ]
        elif tarfile.is_tarfile(path):
            with tarfile.open(path) as tar:
                files = [own for own in tar if own.isfile()]
                yield [_member(path, own.name, own.size, tar.extractfile, own) for own in files]
        else:
            with zipfile.ZipFile(path) as archive:
                entries = [own for own in archive.infolist() if not own.is_dir()]
                require(not any(own.flag_bits & 1 for own in entries), f"{path}: needs a password")
                yield [
                    _member(path, own.filename, own.file_size, archive.open, own) for own in entries
                ]
    except (*_DAMAGED, NotImplementedError) as error:
        raise InputError(f"{path}: is truncated, or is no zip or tar file ({error})") from error


def _member(path: Path, name: str, size: int, read: Callable[[Any], Any], key: Any) -> Member:
    parsed = PureWindowsPath(name)  # which splits at both kinds of slash
    require(
        not parsed.anchor and ".." not in parsed.parts,
        f"{path}: holds {name!r}, which points outside the archive",
    )
    return Member(PurePosixPath(*parsed.parts), size, partial(read, key))


def extract(members: Sequence[Member], top: PurePosixPath, folder: Path) -> None:
    """Write what is under `top` into a new `folder`."""
    members = [member for member in members if member.name.is_relative_to(top)]
    folder.mkdir()
    check_space(folder, sum(member.size for member in members))
    for member in tracked(members, "Unpacking"):
        path = folder / member.name.relative_to(top)
        path.parent.mkdir(parents=True, exist_ok=True)
        with member.open() as source, path.open("wb") as target:
            shutil.copyfileobj(source, target)


def check_space(folder: Path, size: int) -> None:
    free = shutil.disk_usage(folder).free
    require(
        size <= free, f"{folder}: needs {size / 1e9:.1f} GB, but its disk has {free / 1e9:.1f} free"
    )
