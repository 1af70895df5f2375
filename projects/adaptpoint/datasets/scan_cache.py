"""Sampled scans, kept on disk so that a folder is parsed once."""

import contextlib
import hashlib
import os
import zipfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from mmengine.dist import is_main_process

from .. import __version__
from ..errors import InputError
from ..geometry.scans import sample_scan
from ..io.files import replacing
from ..io.scans import read_scan
from ..io.text import Array
from ..progress import tracked

_FAULTS_SHOWN = 5


class Scan(NamedTuple):
    xyz: Array
    digest: str  # of the file's bytes
    dropped: int  # rows with no finite position


def load_scans(root: Path, paths: list[Path], count: int, up_axis: str) -> list[Scan]:
    """A file is parsed again when its size or either of its times has changed."""
    job = _digest(os.fsencode(repr((str(root.resolve()), count, up_axis, __version__))))
    cache = Path(
        os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "adaptpoint", f"{job}.npz"
    )
    known, scans, faults = _read_cache(cache), {}, []
    for path in tracked(paths, "Reading scans"):
        try:
            status = path.stat()
            stamp = _digest(
                repr(
                    (str(path.absolute()), status.st_size, status.st_mtime_ns, status.st_ctime_ns)
                ).encode()
            )
            scans[stamp] = known.get(stamp) or _parse(path, count, up_axis)
        except InputError as error:
            faults.append(str(error))
    if scans and scans.keys() != known.keys() and is_main_process():
        _write_cache(cache, scans)
    if faults:
        more = [f"... {len(faults)} files in all cannot be read"] * (len(faults) > _FAULTS_SHOWN)
        raise InputError("\n".join(faults[:_FAULTS_SHOWN] + more))
    return list(scans.values())


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:24]


def _parse(path: Path, count: int, up_axis: str) -> Scan:
    positions = read_scan(path)
    sample = sample_scan(torch.from_numpy(positions.xyz)[None], count, up_axis)
    return Scan(sample.xyz[0].numpy(), _digest(path.read_bytes()), positions.dropped)


def _read_cache(path: Path) -> dict[str, Scan]:
    try:
        with np.load(path) as stored:
            scans = map(Scan, stored["xyz"], stored["digests"].tolist(), stored["dropped"].tolist())
            return dict(zip(stored["stamps"].tolist(), scans, strict=True))
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile):
        return {}


def _write_cache(path: Path, scans: dict[str, Scan]) -> None:
    xyz, digests, dropped = zip(*scans.values(), strict=True)
    with contextlib.suppress(InputError), replacing(path) as scratch, scratch.open("wb") as file:
        np.savez(file, stamps=list(scans), xyz=np.stack(xyz), digests=digests, dropped=dropped)
