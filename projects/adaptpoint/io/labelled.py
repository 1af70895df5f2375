"""Writing a scan back in its own format, with a label for each point and all else as it was."""

import codecs
import re
import shutil
import zipfile
from collections.abc import Callable, Sequence
from copy import copy
from pathlib import Path

import numpy as np

from ..errors import require
from .arrays import POINT_ARRAYS, read_numpy
from .files import PathLike, replacing
from .las import load_las
from .names import find_column
from .pcd import PADDING, Field, PcdFile
from .ply import PlyFile
from .scans import reading
from .tables import Array, Columns
from .text import TEXT_KINDS, TextTable
from .text_layout import number

FIELD_NAME = re.compile(r"[A-Za-z]\w{0,31}", re.ASCII)  # what every format can hold
_LABEL = np.dtype("<i4")
_LAS_KINDS = (".las", ".laz")


def write_labelled(
    source: PathLike,
    target: PathLike,
    labels: Array,
    field: str = "label",
    columns: Columns = None,
    words: Sequence[str] = (),
) -> None:
    """Copy a scan, with one field added or replaced. The copy appears only once it is complete.

    Args:
        source: a LAS, LAZ, PLY, PCD, NumPy or text file. It is never changed.
        target: another file with the same extension; LAS and LAZ count as one.
        labels: (rows,) whole numbers, one for each row of the source, dropped ones included: as
            many as `read_scan(source).measured` has flags. A PLY mesh takes one for each vertex.
        field: the labels' name. A field of that name is replaced, such as a LAS "classification".
        columns: as for `read_scan`. It tells which column of a text file without a header has that
            name. Such a file otherwise gains a last column, as a plain `.npy` array does.
        words: if there are any, a text or NPZ file gets `words[label]` in a label's place.
    """
    source, target, labels = Path(source), Path(target), np.asarray(labels)
    check_field_name(field)
    require(
        labels.ndim == 1 and labels.dtype.kind in "iu" and (labels == labels.astype(_LABEL)).all(),
        f"{source}: its labels must be one 32-bit whole number for each point",
    )
    with reading(source) as kind:
        require(kind in WRITABLE, f"{source}: cannot take labels; these can: {' '.join(WRITABLE)}")
        require(
            not (target.exists() and target.samefile(source)),
            f"{target}: is the scan itself, which is never written over; choose another place",
        )
        same_format = _LAS_KINDS if kind in _LAS_KINDS else (kind,)
        require(
            target.suffix.lower() in same_format, f"{target}: must end in {kind}, like {source}"
        )
        with replacing(target) as scratch:
            if kind in TEXT_KINDS:
                _write_text(source, scratch, labels, field, columns, words)
            elif kind == ".npz":
                stored = np.array(words)[labels] if words else labels.astype(_LABEL)
                _write_npz(source, scratch, stored, field)
            elif kind == ".npy":
                _write_npy(source, scratch, labels, field, columns)
            elif kind in _LAS_KINDS:
                _write_las(source, scratch, labels, field, target.suffix.lower() == ".laz")
            else:
                _WRITERS[kind](source, scratch, labels.astype(_LABEL), field)


def check_field_name(field: str) -> None:
    require(
        FIELD_NAME.fullmatch(field),
        f"{field!r} cannot name a field: it takes a letter, and up to 31 letters, digits or _",
    )
    require(field.lower() not in ("x", "y", "z"), f"labels cannot replace the coordinate {field}")


def _check_rows(source: Path, labels: Array, rows: int) -> None:
    require(len(labels) == rows, f"{source}: has {rows:,} points, but {len(labels):,} labels")


def _write_las(source: Path, target: Path, labels: Array, field: str, compress: bool) -> None:
    import laspy

    scan = load_las(source)
    _check_rows(source, labels, len(scan.points))
    # A cloud-optimised file's index would point to chunks that are no longer there.
    for records in (scan.header.vlrs, scan.header.evlrs or []):
        records[:] = [record for record in records if record.user_id != "copc"]
    names = list(scan.point_format.dimension_names)
    if (place := find_column(names, field)) is None:
        scan.add_extra_dim(laspy.ExtraBytesParams(field, _LABEL))
    else:
        field = names[place]
        room = scan.point_format.dimension_by_name(field)
        require(
            room.num_elements == 1 and room.min <= labels.min() and labels.max() <= room.max,
            f"{source}: its {field} cannot hold labels from {labels.min()} to {labels.max()}; "
            "choose another field",
        )
    scan[field] = labels
    with target.open("wb") as file:
        scan.write(file, do_compress=compress)


def _spliced_bytes(rows: Array, start: int, end: int, labels: Array) -> bytes:
    """(N, size) bytes, with those from `start` to `end` of each row replaced by its label."""
    label_bytes = labels.view(np.uint8).reshape(len(rows), -1)
    return np.concatenate([rows[:, :start], label_bytes, rows[:, end:]], 1).tobytes()


def _spliced_words(lines: list[str], start: int, end: int, labels: Array) -> list[str]:
    """The same for the words of lines of text."""
    return [
        " ".join([*words[:start], str(label), *words[end:]])
        for words, label in zip(map(str.split, lines), labels.tolist(), strict=True)
    ]


def _write_ply(source: Path, target: Path, labels: Array, field: str) -> None:
    file = PlyFile(source)
    require("vertex" in file.rows, f"{source}: has no points")
    vertex = next(element for element in file.elements if element.name == "vertex")
    _check_rows(source, labels, vertex.length)
    properties, rows = vertex.properties, file.rows["vertex"]
    require(not any(prop.is_list for prop in properties), f"{source}: its points hold lists")

    header = list(file.header)
    if (place := find_column([prop.name for prop in properties], field)) is None:
        first = last = len(properties)
        header.insert(properties[-1].line + 1, f"property int {field}".encode())
    else:
        first, last = place, place + 1
        header[properties[place].line] = f"property int {properties[place].name}".encode()

    before, points, after = (
        file.body[: rows.start],
        file.body[rows.start : rows.end],
        file.body[rows.end :],
    )
    if file.is_text:
        lines = [*before, *_spliced_words(points, first, last, labels), *after, ""]
        body = ["\n".join(lines).encode()]
    else:
        start, end = (sum(prop.dtype.itemsize for prop in properties[:n]) for n in (first, last))
        stored = labels.astype(">i4") if file.encoding == "binary_big_endian" else labels
        records = np.frombuffer(points, np.uint8).reshape(vertex.length, -1)
        body = [before, _spliced_bytes(records, start, end, stored), after]
    with target.open("wb") as out:
        out.writelines([b"\n".join(header), b"\n", *body])


def _write_pcd(source: Path, target: Path, labels: Array, field: str) -> None:
    file = PcdFile(source)
    _check_rows(source, labels, file.points)
    columns = file.columns()
    fields = [stored for stored, _ in columns]
    names = ["" if stored.name == PADDING else stored.name for stored in fields]
    place = find_column(names, field)
    first, last = (len(fields), len(fields)) if place is None else (place, place + 1)
    # PCL's labelled points take an unsigned label, and match a field by its type too.
    dtype = np.dtype("<u4") if labels.min() >= 0 else _LABEL
    added = Field(field if place is None else names[place], dtype, 1)
    columns[first:last] = [(added, labels[:, None])]

    if file.encoding == "ascii":
        start, end = (sum(stored.width for stored in fields[:n]) for n in (first, last))
        body = "\n".join([*_spliced_words(file.text_lines(), start, end, labels), ""]).encode()
    else:
        blocks = [np.ascontiguousarray(values).view(np.uint8) for _, values in columns]
        is_plain = file.encoding == "binary"
        body = np.concatenate(blocks, 1).tobytes() if is_plain else _compressed(blocks)
    with target.open("wb") as out:
        out.writelines([*_pcd_header(file.header, [stored for stored, _ in columns]), body])


def _compressed(blocks: list[Array]) -> bytes:
    import lzf

    data = b"".join(block.tobytes() for block in blocks)
    packed = lzf.compress(data, len(data) + len(data) // 16 + 64)  # room for data that grows
    return np.array([len(packed), len(data)], "<u4").tobytes() + packed


def _pcd_header(old: list[bytes], fields: list[Field]) -> list[bytes]:
    entries = {
        "FIELDS": [field.name for field in fields],
        "SIZE": [str(field.dtype.itemsize) for field in fields],
        "TYPE": [field.dtype.kind.upper() for field in fields],
        "COUNT": [str(field.width) for field in fields],
    }
    described = "".join(f"{key} {' '.join(values)}\n" for key, values in entries.items())
    header = []
    for line in old:
        keyword = b"".join(line.upper().split()[:1])
        if keyword in (b"FIELDS", b"COLUMNS"):
            header.append(described.encode())
        elif keyword not in (b"SIZE", b"TYPE", b"COUNT"):
            header.append(line)
    return header


def _write_npz(source: Path, target: Path, labels: Array, field: str) -> None:
    """The other arrays are copied as bytes, so none is unpickled."""
    _check_rows(source, labels, len(read_numpy(source).columns[0]))
    is_positions = find_column(POINT_ARRAYS, field) is not None
    require(not is_positions, f"{source}: an array named {field!r} would be taken for its points")
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(target, "w") as new:
        members = old.infolist()
        place = find_column([member.filename.removesuffix(".npy") for member in members], field)
        name = f"{field}.npy" if place is None else members.pop(place).filename
        require(members, f"{source}: {field!r} holds its points; choose another field")
        for member in members:
            with old.open(member) as stored, new.open(copy(member), "w", force_zip64=True) as out:
                shutil.copyfileobj(stored, out)
        with new.open(name, "w", force_zip64=True) as out:
            np.save(out, labels)


def _write_npy(source: Path, target: Path, labels: Array, field: str, columns: Columns) -> None:
    """Named fields keep their types. A plain array widens if its own cannot hold the labels."""
    table, old = read_numpy(source), np.load(source, allow_pickle=False)
    _check_rows(source, labels, len(table.positions(columns)))
    place = find_column(table.names, field)
    if names := old.dtype.names:
        field = field if place is None else names[place]
        types = {name: old.dtype[name] for name in names} | {field: _LABEL}
        new = np.empty(old.shape, list(types.items()))
        for name in types:
            new[name] = labels.reshape(old.shape) if name == field else old[name]
    else:
        fits = (labels.astype(old.dtype) == labels).all()
        values, first = list(table.columns), len(table.columns) if place is None else place
        values[first : first + 1] = [labels.astype(old.dtype if fits else np.float64)]
        new = np.stack(values, 1)
        new = new.reshape(*old.shape[:2], -1) if old.ndim == 3 and len(old) > 1 else new
    with target.open("wb") as out:
        np.save(out, new)


def _write_text(
    source: Path, target: Path, labels: Array, field: str, columns: Columns, words: Sequence[str]
) -> None:
    """Titles, comments, line ends and the spelling of the other cells stay."""
    table = TextTable(source)
    _check_rows(source, labels, len(table.positions(columns)))
    lines, separator, width = list(table.lines), table.separator, len(table.columns)
    place = find_column(table.names, field)
    if place is None and table.header:
        lines[table.header.line] = _extended_header(table, field)
    spelled = {
        label: _as_cell(words[label], separator) if words else str(label)
        for label in np.unique(labels).tolist()
    }
    for (row, line), label in zip(table.rows(), labels.tolist(), strict=True):
        lines[row] = _with_cell(line, separator, width, place, spelled[label])

    with source.open("rb") as file:
        head = file.read(2**16)
    with target.open(
        "w",
        encoding="utf-8-sig" if head.startswith(codecs.BOM_UTF8) else "utf-8",
        errors="surrogateescape",
        newline="\r\n" if b"\r\n" in head else "\n",
    ) as out:
        out.write("\n".join(lines) + "\n")


def _as_cell(word: str, separator: str | None) -> str:
    """One cell, which a spreadsheet does not take for a formula."""
    if word.startswith(("=", "+", "-", "@")) and number(word) is None:
        word = f"'{word}"
    needs_quotes = (separator or " ") in word or '"' in word
    return '"{}"'.format(word.replace('"', '""')) if needs_quotes else word


def _raw_cells(line: str, separator: str | None) -> list[str]:
    """With their quotes, and between separators with their spaces."""
    if '"' not in line:
        return line.split(separator)
    if separator is None:
        return re.findall(r'(?:"[^"]*"|\S)+', line)
    # A separator counts where an even number of quotes follows it.
    return re.split(re.escape(separator) + r'(?=(?:[^"]*"[^"]*")*[^"]*$)', line)


def _with_cell(line: str, separator: str | None, width: int, place: int | None, cell: str) -> str:
    """The line with a cell replaced, or with None for its `place` added after `width` cells."""
    cells = _raw_cells(line, separator)
    cells += ["" if separator else '""'] * (width - len(cells))
    if place is None:
        cells.insert(width, cell)
    else:
        cells[place] = cell
    return (separator or " ").join(cells)


def _extended_header(table: TextTable, field: str) -> str:
    assert table.header
    line, separator = table.lines[table.header.line], table.header.separator
    if separator is None:
        return f"{line.rstrip()} {field}"
    has_row_names = table.names[1 : len(table.header.names) + 1] == table.header.names
    width = len(table.columns) - 1 if has_row_names else len(table.columns)
    return _with_cell(line, separator, width, None, field)


_WRITERS: dict[str, Callable[[Path, Path, Array, str], None]] = {
    ".ply": _write_ply,
    ".pcd": _write_pcd,
}
WRITABLE = (*_LAS_KINDS, *_WRITERS, ".npy", ".npz", *TEXT_KINDS)
