"""Finds the scans of a labelled folder, with each one's class and split."""

from pathlib import Path
from typing import NamedTuple

from ..errors import InputError, require
from ..io.scans import READERS, is_hidden, scan_files

_SPLIT_FOLDERS = {"train": "train", "training": "train", "test": "test", "testing": "test"}
_SPLIT_FOLDERS |= dict.fromkeys(("val", "valid", "validation"), "val")
SOLE_CATEGORY = "object"  # that of part-labelled scans without category folders


class Entry(NamedTuple):
    name: str  # the path from the root
    label: str
    split: str | None  # if a folder names one


def subfolders(folder: Path) -> list[Path]:
    return [path for path in sorted(folder.iterdir()) if path.is_dir() and not is_hidden(path)]


def _split_of(folder_name: str) -> str | None:
    return _SPLIT_FOLDERS.get(folder_name.lower())


def _splits_come_first(folders: list[Path]) -> bool:
    """Whether the layout is `<split>/<class>/`. One class may well be called "train"."""
    splits = [folder for folder in folders if _split_of(folder.name)]
    has_classes = any(subfolders(folder) for folder in splits)
    return has_classes and (len(splits) > 1 or len(folders) == 1)


def list_entries(root: Path) -> list[Entry]:
    """The scans in `<class>/`, `<class>/<split>/` or `<split>/<class>/`, in a fixed order."""
    folders = subfolders(root)
    splits_first = _splits_come_first(folders)
    entries = []
    for folder in folders:
        for path in scan_files(folder):
            outer, inner, *rest = path.relative_to(root).parts
            label, split = (inner, _split_of(outer)) if splits_first else (outer, _split_of(inner))
            require(
                not splits_first or (split and rest),
                f"{path}: is not in <train|val|test>/<class>/, as the other scans are",
            )
            entries.append(Entry(path.relative_to(root).as_posix(), label, split))
    if any(entry.split for entry in entries) and (loose := [e for e in entries if not e.split]):
        raise InputError(
            f"{root / loose[0].name}: is not in <class>/<train|val|test>/, as the other scans are"
        )
    if splits_first:
        folders = [
            inner for outer in folders if _split_of(outer.name) for inner in subfolders(outer)
        ]
    _check_class_folders(folders, {entry.label for entry in entries})
    return entries


def list_part_entries(root: Path) -> list[Entry]:
    """The scans of one category, in `root` or in its `<split>/`, or else as `list_entries`."""
    paths = [path.relative_to(root) for path in scan_files(root)]
    loose = [path for path in paths if len(path.parts) == 1]
    if loose and (nested := [path for path in paths if len(path.parts) > 1]):
        raise InputError(
            f"{root}: has scans both loose, such as {loose[0]}, and in folders, such as "
            f"{nested[0]}. Keep one category loose, or each in a folder, and move the rest away"
        )
    if loose or all(len(path.parts) == 2 and _split_of(path.parts[0]) for path in paths):
        return [
            Entry(path.as_posix(), SOLE_CATEGORY, _split_of(path.parent.name)) for path in paths
        ]
    return list_entries(root)


def _check_class_folders(folders: list[Path], labels: set[str]) -> None:
    for folder in folders:
        require(
            folder.name in labels,
            f"{folder}: this class has no scan of a known kind ({' '.join(READERS)}). "
            "If it is no class, move it away",
        )
        check_utf8(folder.name, folder)


def check_utf8(name: str, path: object) -> None:
    """Refuse a name that has to be written into logs and results, but cannot be."""
    try:
        name.encode()
    except UnicodeEncodeError:
        raise InputError(f"{path}: its name is not UTF-8; rename it") from None
