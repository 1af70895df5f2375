"""Sampled scans, kept on disk so that a folder is parsed once."""

import contextlib
import hashlib
import json
import os
import zipfile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from mmengine.dist import is_main_process

from .. import __version__
from ..errors import InputError
from ..geometry.fingerprints import scan_fingerprint
from ..geometry.inputs import measured, with_inputs
from ..geometry.scans import sample_scan
from ..io.files import replacing
from ..io.labels import read_labelled
from ..io.scans import Columns, read_scan
from ..io.text import Array
from ..progress import tracked

_FAULTS_SHOWN = 5
_CACHE_VERSION = 5  # raise it whenever a file would be read or sampled otherwise


class Reading(NamedTuple):
    """How files become clouds. `ScanFolder` and `PartFolder` describe the fields."""

    num_points: int
    up_axis: str
    unit_ball: bool
    columns: Columns
    inputs: tuple[str, ...] = ()
    has_labels: bool = False
    label_field: str | None = None


class Legend(NamedTuple):
    """Where a file has its labels, and which occur in it, sampled or not."""

    field: str
    names: list[str]


class Scan(NamedTuple):
    points: Array  # (num_points, 3 + C), with the channels of any inputs
    distinct: int  # how many of those come before the repeats
    fingerprint: Array  # of all of the scan's points
    digest: str  # of the file's bytes
    dropped: int  # rows with no finite position
    labels: Array  # (num_points,) indices into the legend's names, or (0,) if none were read
    legend_text: str

    @property
    def legend(self) -> Legend:
        return Legend(*json.loads(self.legend_text))


def load_scans(root: Path, paths: list[Path], reading: Reading) -> list[Scan]:
    """A file is parsed again when its size or either of its times has changed."""
    job = _digest(os.fsencode(repr((str(root.resolve()), reading, __version__, _CACHE_VERSION))))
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
            scans[stamp] = known.get(stamp) or _parse(path, reading)
        except InputError as error:
            faults.append(str(error))
    if scans and scans.keys() != known.keys() and is_main_process():
        _write_cache(cache, scans)
    raise_faults(faults)
    return list(scans.values())


def raise_faults(faults: list[str]) -> None:
    """Raise the first few of the messages, one for each file, if there are any."""
    if faults:
        more = [f"... {len(faults)} files in all cannot be read"] * (len(faults) > _FAULTS_SHOWN)
        raise InputError("\n".join(faults[:_FAULTS_SHOWN] + more))


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:24]


def _parse(path: Path, reading: Reading) -> Scan:
    fields, labels = measured(reading.inputs), None
    if reading.has_labels:
        positions, labels = read_labelled(path, reading.columns, fields, reading.label_field)
    else:
        positions = read_scan(path, reading.columns, fields)
    xyz, scan = torch.from_numpy(positions.xyz), torch.from_numpy(positions.points)
    sample = sample_scan(xyz[None], reading.num_points, reading.up_axis, reading.unit_ball)
    return Scan(
        with_inputs(sample, scan[None], reading.inputs, reading.up_axis)[0].numpy(),
        int(sample.distinct),
        scan_fingerprint(xyz).numpy(),
        _digest(path.read_bytes()),
        positions.dropped,
        labels.places[sample.rows[0].numpy()] if labels else np.empty(0, np.int16),
        json.dumps([labels.field, labels.names] if labels else ["", []]),
    )


def _read_cache(path: Path) -> dict[str, Scan]:
    try:
        with zipfile.ZipFile(path) as archive:
            if archive.testzip() is not None:  # NumPy may stop short of an entry's checksum
                return {}
        with np.load(path) as stored:
            columns = [stored[field] for field in Scan._fields]
            scans = map(Scan, *(c if c.ndim > 1 else c.tolist() for c in columns))
            return dict(zip(stored["stamps"].tolist(), scans, strict=True))
    except Exception:  # a damaged archive can fail in any way, and the scans are still there
        return {}


def _write_cache(path: Path, scans: dict[str, Scan]) -> None:
    columns: Any = dict(zip(Scan._fields, zip(*scans.values(), strict=True), strict=True))
    with contextlib.suppress(InputError), replacing(path) as scratch, scratch.open("wb") as file:
        np.savez(file, stamps=list(scans), **columns)
