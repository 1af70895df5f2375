"""OBJ, OFF and STL files."""

import io
import re
from pathlib import Path

import numpy as np

from ..errors import InputError, require
from .files import read_data_text
from .limits import check_complete, check_count
from .tables import Polygons, Table
from .text import load_rows

_AXES, _NORMALS, _COLORS = ["x", "y", "z"], ["nx", "ny", "nz"], ["red", "green", "blue"]
_OFF_KEYWORD = re.compile(r"(?i)\s*(?:ST)?(C?)(N?)OFF")  # ModelNet has the counts right after it
_STL_HEADER, _STL_FACE = 84, 50  # bytes


def read_obj(path: Path) -> Table:
    """The vertices and faces of all objects together. No material file is opened."""
    text = "\n" + read_data_text(path).replace("\\\n", " ") + "\n"
    vertices = _statements("v").findall(text)
    require(vertices, f"{path}: has no points or faces")
    has_colors = all(len(line.split()) >= 6 for line in vertices)
    names = _AXES + _COLORS if has_colors else _AXES
    columns = list(load_rows(path, vertices, "vertex", len(names)).T)
    if faces := _statements("f").findall(text):
        return Table(path, columns, names, polygons=_obj_polygons(path, text, faces))
    if len(normals := _statements("vn").findall(text)) == len(vertices):
        return Table(path, [*columns, *load_rows(path, normals, "normal", 3).T], names + _NORMALS)
    return Table(path, columns, names)


def _statements(keyword: str) -> re.Pattern[str]:
    """Finds what follows the keyword in each of its lines, up to any comment."""
    return re.compile(rf"\n[ \t]*{keyword}[ \t]+([^\s#][^\n#]*)")


def _obj_polygons(path: Path, text: str, faces: list[str]) -> Polygons:
    if "/" in text:  # a corner is vertex/texture/normal
        faces = re.sub(r"/\S*", "", "\n".join(faces)).split("\n")
    try:
        numbers, sizes = _whole_numbers(faces)
    except ValueError:
        raise InputError(f"{path}: is truncated or damaged: a face is not whole numbers") from None
    if (numbers >= 0).all():
        return Polygons(numbers - 1, sizes)
    # A negative number counts back from the last vertex before its face.
    vertex_places, face_places = (
        [line.start() for line in _statements(keyword).finditer(text)] for keyword in "vf"
    )
    from_end = numbers + np.repeat(np.searchsorted(vertex_places, face_places), sizes)
    return Polygons(np.where(numbers < 0, from_end, numbers - 1), sizes)


def _whole_numbers(lines: list[str]) -> Polygons:
    try:
        table = np.loadtxt(lines, np.int64, ndmin=2)
    except ValueError:  # perhaps they only differ in length
        sizes = np.array([len(line.split()) for line in lines])
        return Polygons(np.loadtxt([" ".join(lines)], np.int64, ndmin=1), sizes)
    return Polygons(table.ravel(), np.full(len(table), table.shape[1]))


def read_off(path: Path) -> Table:
    """OFF, and its forms with normals (NOFF) and colours (COFF)."""
    text = re.sub(r"#.*", "", read_data_text(path))
    keyword = _OFF_KEYWORD.match(text)
    lines = [line for line in text[keyword.end() if keyword else 0 :].split("\n") if line.strip()]
    counts = lines[0].split() if lines else []
    require(
        len(counts) in (2, 3) and all(map(str.isdecimal, counts)),
        f"{path}: is no OFF file: it does not start with its numbers of vertices and faces",
    )
    vertex_count, face_count = int(counts[0]), int(counts[1])
    vertex_lines, face_lines = lines[1 : 1 + vertex_count], lines[1 + vertex_count :][:face_count]
    check_complete(path, len(vertex_lines), vertex_count, "vertices")
    check_complete(path, len(face_lines), face_count, "faces")
    require(vertex_count, f"{path}: has no points or faces")

    names = list(_AXES)
    if keyword:
        names += (_NORMALS if keyword[2] else []) + (_COLORS if keyword[1] else [])
    names = names if len(vertex_lines[0].split()) >= len(names) else list(_AXES)
    vertices = load_rows(path, vertex_lines, "vertex", len(names))
    corners, sizes = [], []
    for row, (size, *cells) in enumerate(map(str.split, face_lines), 1):
        sizes.append(int(size))
        if not 0 <= sizes[-1] <= len(cells):
            raise InputError(f"{path}: is truncated or damaged: face {row} lacks corners")
        corners += cells[: sizes[-1]]  # a colour may follow
    polygons = Polygons(np.array(corners, np.int64), np.array(sizes, np.int64))
    return Table(path, list(vertices.T), names, polygons=polygons)


def read_stl(path: Path) -> Table:
    """Binary or text, through trimesh."""
    from trimesh.exchange import stl

    content = path.read_bytes()
    # A binary file may start with "solid" too, but its count and its floats hold zero bytes.
    if b"\0" in content[_STL_HEADER - 4 : 2 * _STL_HEADER]:
        declared = int.from_bytes(content[_STL_HEADER - 4 : _STL_HEADER], "little")
        check_complete(path, max(0, len(content) - _STL_HEADER) // _STL_FACE, declared, "faces")
        check_count(path, declared, "faces")
        faces = content[_STL_HEADER - 4 : _STL_HEADER + declared * _STL_FACE]
        loaded = stl.load_stl_binary(io.BytesIO(bytes(_STL_HEADER - 4) + faces))
    else:
        text = read_data_text(path).lower()
        require("solid" in text, f"{path}: is truncated, or is no STL file")
        require(
            text.rfind("endsolid") > text.rfind("endfacet"),
            f"{path}: is truncated: it does not end with endsolid",
        )
        # Names could hold keywords, so all solids become one that has none.
        facets = re.sub(r"(?:end)?solid.*", "", text)
        loaded = stl.load_stl_ascii(
            io.BytesIO(f"solid\n{facets}\nendsolid".encode("ascii", "replace"))
        )
    require("vertices" in loaded, f"{path}: has no points or faces")
    vertices = loaded["vertices"]
    polygons = Polygons(np.arange(len(vertices)), np.full(len(vertices) // 3, 3))
    return Table(path, list(vertices.T), _AXES, polygons=polygons)
