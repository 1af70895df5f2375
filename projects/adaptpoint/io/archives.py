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
    """The files in a folder, a zip file or a tar file. Damage raises `InputError`."""
    require(path.exists(), f"{path}: no such file or folder")
    try:
        if path.is_dir():
            yield [
                _member(path, str(file.relative_to(path)), file.stat().st_size, file.open, "rb")
                for file in sorted(path.rglob("*"))
                if file.is_file()
            ]
        elif tarfile.is_tarfile(path):
            with tarfile.open(path) as tar:
                yield [
                    _member(path, entry.name, entry.size, tar.extractfile, entry)
                    for entry in _all_entries(tar)
                    if entry.isfile()
                ]
        else:
            with zipfile.ZipFile(path) as archive:
                entries = [entry for entry in archive.infolist() if not entry.is_dir()]
                is_locked = any(entry.flag_bits & 1 for entry in entries)
                require(not is_locked, f"{path}: needs a password")
                yield [
                    _member(path, entry.filename, entry.file_size, archive.open, entry)
                    for entry in entries
                ]
    except (*_DAMAGED, NotImplementedError) as error:
        raise InputError(
            f"{path}: is truncated or damaged, or is no zip or tar file ({error})"
        ) from error


def _all_entries(tar: Any) -> list[tarfile.TarInfo]:
    """tarfile stops without a word at a broken header, and never reaches gzip's checksum."""
    try:
        entries = tar.getmembers()
        tar.fileobj.seek(tar.offset)
        if tar.fileobj.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
            raise tarfile.ReadError("its list of files breaks off")
        while tar.fileobj.read(2**20):
            pass
    except OSError as error:  # which is what gzip and bzip2 raise for a wrong checksum
        raise tarfile.ReadError(error) from error
    return entries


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
    folder.mkdir(parents=True)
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
