"""The label that a scan holds for each point, in one form for every format."""

import math
import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..errors import InputError, require
from .fields import held_fields, read_field
from .names import find_column, listed
from .scans import Positions, read_chosen_fields
from .tables import Array, Columns, Table
from .text_layout import number

USUAL_FIELDS = ("label", "labels", "part", "parts", "class", "classes", "classification")
MOST_LABELS = 256
NO_LABEL = -1
_BLANKS = ("", "-", "na", "n/a", "#n/a", "null")  # as spreadsheets and R write a missing value


class Labels(NamedTuple):
    field: str  # as the file spells it
    names: Sequence[str]  # the different labels, each as `label_text` gives it
    places: Array  # (N,) int16: each point's among those, or `NO_LABEL` where it is blank or NaN


def label_text(label: object) -> str:
    """One spelling for a label, however it is stored: 2, 2.0 and " 02" are all "2".

    A word keeps its case, and a missing value becomes "".
    """
    text = label.decode(errors="surrogateescape") if isinstance(label, bytes) else str(label)
    text = " ".join(unicodedata.normalize("NFC", text).split())
    value = None if "_" in text else number(text)  # Python would read 1_0 as ten
    if value is None:
        return "" if text.casefold() in _BLANKS else text
    if not math.isfinite(value):
        return ""
    return str(int(value)) if value.is_integer() else str(value)


def label_value(text: str) -> int | str:
    """A `label_text` as a whole number, if it is one."""
    return int(text) if text.removeprefix("-").isdecimal() else text


def read_labelled(
    path: Path, columns: Columns = None, fields: Sequence[str] = (), label_field: str | None = None
) -> tuple[Positions, Labels]:
    """A scan as `read_scan` gives it, and its points' labels.

    Args:
        path, columns, fields: as for `read_scan`.
        label_field: the field that holds whole numbers or words. By default it is the one with a
            name in `USUAL_FIELDS`.
    """

    def chosen(table: Table, rows: int) -> list[str]:
        return [*fields, _label_field(table, rows, label_field)]

    scan = read_chosen_fields(path, columns, chosen)
    *_, field = scan.fields
    require(field not in fields, f"{path}: its {field} cannot be both an input and the labels")
    others = {name: scan.fields[name] for name in fields}
    return scan._replace(fields=others), _as_labels(path, field, scan.fields[field])


def _label_field(table: Table, rows: int, asked: str | None) -> str:
    names = [*table.names, *table.others]
    places = [find_column(names, name) for name in ([asked] if asked else USUAL_FIELDS)]
    found = [names[place] for place in places if place is not None]
    if not found:
        wanted = repr(asked) if asked else "such as 'label' or 'classification'"
        advice = (
            ". Name the one with --label-field" if any(names) else f", as x,y,z,{asked or 'label'}"
        )
        raise InputError(
            f"{table.origin}: has no label field {wanted}; {held_fields(table)}{advice}"
        )
    if len(found) == 1:
        return found[0]
    # A LAS file always has a classification, used or not.
    used = [name for name in found if _varies(table, name, rows)]
    require(
        len(used) < 2,
        f"{table.origin}: any of {listed(used)} may hold its labels; choose with --label-field",
    )
    return (used or found)[0]


def _varies(table: Table, name: str, rows: int) -> bool:
    try:
        return len(np.unique(read_field(table, name, rows))) > 1
    except InputError:  # such as the class of the whole scan, in an NPZ file
        return False


def _as_labels(path: Path, field: str, values: Array) -> Labels:
    values = values[:, 0] if values.shape[1:] == (1,) else values
    require(
        values.ndim == 1 and values.dtype.kind in "biufSU",
        f"{path}: its {field!r} does not hold one number or word for each point",
    )
    stored, index = np.unique(values + 0 if values.dtype == bool else values, return_inverse=True)
    require(
        len(stored) <= MOST_LABELS,
        f"{path}: its {field!r} has {len(stored):,} different values, over the limit of "
        f"{MOST_LABELS} labels. If another field holds them, name it with --label-field",
    )
    texts = [label_text(label) for label in stored.tolist()]
    for text in texts:
        kinds = set(map(unicodedata.category, text))
        require("Cs" not in kinds, f"{path}: its label {text!r} is not UTF-8; save it as UTF-8")
        require("Cc" not in kinds, f"{path}: its label {text!r} holds control characters")
        require(
            isinstance(label_value(text), int) or "_" in text or number(text) is None,
            f"{path}: its {field!r} has the value {text}, but a label is a whole number or a word",
        )
    names = [text for text in dict.fromkeys(texts) if text]
    places = np.array([names.index(text) if text else NO_LABEL for text in texts], np.int16)
    return Labels(field, names, places[index])
