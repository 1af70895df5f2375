"""The largest scan that is read, checked before any of it is parsed."""

import re
import zipfile
from pathlib import Path

from ..errors import require
from .text import TEXT_KINDS

MOST_POINTS = 50_000_000  # sampling so many takes about 7 GB
MOST_BYTES = 2 * 2**30
_LINE_BASED = (*TEXT_KINDS, ".obj", ".off")
_HEADER_BYTES = 2**16
_DECLARED = re.compile(rb"^(?:element\s+(?:vertex|face)|POINTS)\s+(\d+)", re.MULTILINE)


def check_count(origin: object, count: int, of: str = "points") -> None:
    require(
        count <= MOST_POINTS,
        f"{origin}: has {count:,} {of}, over the limit of {MOST_POINTS:,}; thin it first",
    )


def check_size(path: Path) -> None:
    """A small file may unpack to a huge scan, so its header counts too."""
    kind = path.suffix.lower()
    _check_bytes(path, path.stat().st_size)
    if kind in _LINE_BASED:
        with path.open("rb") as file:
            blocks = iter(lambda: file.read(2**20), b"")
            check_count(path, sum(block.count(b"\n") for block in blocks), "lines")
    elif kind in (".ply", ".pcd"):
        with path.open("rb") as file:
            for count in _DECLARED.findall(file.read(_HEADER_BYTES)):
                check_count(path, int(count), "points or faces" if kind == ".ply" else "points")
    elif kind in (".las", ".laz"):
        import laspy

        with laspy.open(path) as reader:
            check_count(path, reader.header.point_count)
    elif kind == ".npz" and zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            _check_bytes(path, sum(member.file_size for member in archive.infolist()))


def _check_bytes(path: Path, size: int) -> None:
    require(
        size <= MOST_BYTES,
        f"{path}: holds {size / 2**30:.1f} GiB, "
        f"over the limit of {MOST_BYTES >> 30} GiB; thin it first",
    )
