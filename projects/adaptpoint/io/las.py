"""LAS and LAZ files, through laspy.

laspy and its decompressor trust the counts in a file: a damaged one makes them spin, or ask for so
much memory that the process is aborted. So the counts are first held against the file's size.
"""

import re
import struct
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from ..errors import InputError, require
from .limits import check_bytes, check_complete, check_count
from .tables import IN_DEGREES, Table

_RECORD_HEADER, _EXTENDED_RECORD_HEADER = 54, 60  # bytes in front of a VLR and an EVLR
_MODEL_TYPE_KEY, _GEOGRAPHIC = 1024, 2  # in GeoTIFF
_UNCHUNKED, _LAYERED = 1, 3  # LASzip's compressors; the first is that of its earliest releases
_SMALLEST_CHUNK = 20  # bytes: its first point is stored as it is


def load_las(path: Path) -> Any:
    """The whole file, as laspy's `LasData`."""
    import laspy

    size = path.stat().st_size
    with path.open("rb") as file:
        _check_records(path, file, size)
        file.seek(0)
        header = laspy.LasHeader.read_from(file)
        check_count(path, header.point_count)
        check_bytes(path, header.point_count * header.point_format.size)
        require(header.point_count, f"{path}: has no points")
        try:
            backend = None
            if header.are_points_compressed:
                backend = _safe_backend(path, file, header, size)
            else:
                stored = (size - header.offset_to_point_data) // header.point_format.size
                check_complete(path, stored, header.point_count)
            file.seek(0)
            return laspy.read(file, closefd=False, laz_backend=backend)
        except BaseException as error:
            # A panic in the decompressor is no `Exception`, and its class cannot be imported.
            if type(error).__name__ not in ("PanicException", "LazrsError"):
                raise
            raise InputError(f"{path}: is truncated or damaged ({error})") from None


def _number(file: BinaryIO, position: int, code: str) -> int:
    """A little-endian number. Past the end of the file it is 0."""
    size = struct.calcsize(code)
    file.seek(position)
    return struct.unpack(f"<{code}", file.read(size).ljust(size, b"\0"))[0]


def _check_records(path: Path, file: BinaryIO, size: int) -> None:
    """The positions are those of the LAS specification's public header block."""
    require(file.read(4) == b"LASF", f"{path}: is no LAS or LAZ file")
    points_start, records = _number(file, 96, "I"), _number(file, 100, "I")
    require(
        records * _RECORD_HEADER <= points_start <= size,
        f"{path}: is truncated or damaged: its header claims {records:,} records and "
        f"{points_start:,} bytes before the points, in a file of {size:,} bytes",
    )
    if _number(file, 25, "B") < 4:  # extended records came with version 1.4
        return
    position, records = _number(file, 235, "Q"), _number(file, 243, "I")
    damaged = f"{path}: is truncated or damaged: its {records:,} extended records do not fit in it"
    require(not records or position + records * _EXTENDED_RECORD_HEADER <= size, damaged)
    for _ in range(records):
        position += _EXTENDED_RECORD_HEADER + _number(file, position + 20, "Q")
        require(position <= size, damaged)


def _safe_backend(path: Path, file: BinaryIO, header: Any, size: int) -> Any:
    """The decompressor for a LAZ file, whose table of chunks has then been checked."""
    import laspy
    import lazrs

    damaged = f"{path}: is truncated or damaged: its table of compressed chunks does not fit it"
    records = header.vlrs.get("LasZipVlr")
    require(records, f"{path}: is damaged: it does not say how its points are compressed")
    settings = lazrs.LazVlr(records[0].record_data)
    require(settings.item_size() == header.point_format.size, damaged)
    (compressor,) = struct.unpack_from("<H", records[0].record_data)
    if compressor == _UNCHUNKED:
        return laspy.LazBackend.Lazrs

    start = header.offset_to_point_data
    table_start = _number(file, start, "q")
    if table_start <= start:  # a writer that could not seek puts it at the end
        table_start = _number(file, size - 8, "q")
    require(start < table_start <= size - 8, damaged)
    require(_number(file, table_start + 4, "I") <= size // _SMALLEST_CHUNK, damaged)
    file.seek(start)
    points, sizes = np.array(lazrs.read_chunk_table(file, settings), float).reshape(-1, 2).T
    require(sizes.sum() <= table_start - start and points.sum() >= header.point_count, damaged)
    if compressor == _LAYERED:
        chunk_starts = start + 8 + np.cumsum(sizes) - sizes
        for chunk_start, chunk_size in zip(chunk_starts, sizes, strict=True):
            layers = _layer_sizes(file, int(chunk_start), header.point_format)
            require(not chunk_size or layers <= chunk_size, damaged)
    # The parallel one makes room for a whole chunk, however few points there are.
    is_worth_threads = len(points) > 1 and points.max() <= header.point_count
    return laspy.LazBackend.LazrsParallel if is_worth_threads else laspy.LazBackend.Lazrs


def _layer_sizes(file: BinaryIO, chunk_start: int, point_format: Any) -> int:
    """The bytes that a chunk claims for its layers, after its first point and its point count."""
    further_layers = {7: 1, 8: 2, 9: 1, 10: 3}  # colour, near infrared and wave packets
    count = 9 + further_layers.get(point_format.id, 0) + point_format.num_extra_bytes
    first = chunk_start + point_format.size + 4
    return sum(_number(file, first + 4 * layer, "I") for layer in range(count))


def _is_geographic(header: Any) -> bool:
    for record in [*header.vlrs, *(header.evlrs or ())]:
        keys = {key.id: key.value_offset for key in getattr(record, "geo_keys", ())}
        wkt = getattr(record, "string", "")
        is_geographic_wkt = re.search(r"GEOG(CS|CRS)\[", wkt) and not re.search(
            r"PROJ(CS|CRS)", wkt
        )
        if keys.get(_MODEL_TYPE_KEY) == _GEOGRAPHIC or is_geographic_wkt:
            return True
    return False


class _Dimensions(dict[str, Any]):
    """A LAS file has room for intensity and colour even if the sensor gave none."""

    def __init__(self, path: Path, scan: Any) -> None:
        names = [name for name in scan.point_format.dimension_names if name not in ("X", "Y", "Z")]
        super().__init__(dict.fromkeys(names))
        self.path, self.scan = path, scan

    def __getitem__(self, name: str) -> Any:
        for field in (("intensity",), ("red", "green", "blue")):
            if name in field and not any(self.scan[channel].any() for channel in field):
                raise InputError(f"{self.path}: has no {', '.join(field)}: every value is 0")
        return self.scan[name]


def read_las(path: Path) -> Table:
    """Positions in the file's units, with every other dimension by laspy's name for it."""
    scan = load_las(path)
    # Some files keep such a record after they have been projected, and no scan is a degree wide.
    if _is_geographic(scan.header) and scan.x.max() - scan.x.min() < 1:
        raise InputError(f"{path}: {IN_DEGREES}")
    return Table(path, [scan.x, scan.y, scan.z], ["x", "y", "z"], _Dimensions(path, scan))
