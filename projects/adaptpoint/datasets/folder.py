import functools
import hashlib
import json
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from mmengine.logging import print_log

from ..errors import InputError, require
from ..geometry.scans import check_up_axis
from ..io.files import PathLike, existing_folder, read_text, replacing
from ..io.scans import READERS, is_hidden, scan_files
from ..registry import DATASETS
from .base import CloudDataset, Clouds
from .scan_cache import Scan, load_scans

_SPLIT_FOLDERS = {"train": "train", "training": "train", "test": "test", "testing": "test"}
_SPLIT_FOLDERS |= dict.fromkeys(("val", "valid", "validation"), "val")


class _Entry(NamedTuple):
    name: str  # the path from the root
    label: str
    split: str | None


def _subfolders(folder: Path) -> list[Path]:
    return [path for path in sorted(folder.iterdir()) if path.is_dir() and not is_hidden(path)]


def _list_entries(root: Path) -> list[_Entry]:
    folders = _subfolders(root)
    by_split = any(
        _SPLIT_FOLDERS.get(f.name.lower()) == "train" and _subfolders(f) for f in folders
    )
    by_split &= sum(f.name.lower() in _SPLIT_FOLDERS for f in folders) > 1 or len(folders) == 1
    entries = []
    for folder in folders:
        for path in scan_files(folder):
            outer, inner, *rest = path.relative_to(root).parts
            split = _SPLIT_FOLDERS.get((outer if by_split else inner).lower())
            require(
                not by_split or (split and rest),
                f"{path}: is not in <train|val|test>/<class>/, as the other scans are",
            )
            entries.append(
                _Entry(path.relative_to(root).as_posix(), inner if by_split else outer, split)
            )
    if any(entry.split for entry in entries) and (loose := [e for e in entries if not e.split]):
        raise InputError(
            f"{root / loose[0].name}: is not in <class>/<train|val|test>/, as the other scans are"
        )
    labels = {entry.label for entry in entries}
    splits = [folder for folder in folders if folder.name.lower() in _SPLIT_FOLDERS]
    for folder in [own for split in splits for own in _subfolders(split)] if by_split else folders:
        require(
            folder.name in labels,
            f"{folder}: this class has no scan of a known kind ({' '.join(READERS)}). "
            "If it is no class, move it away",
        )
    return entries


@DATASETS.register_module()
class ScanFolder(CloudDataset):
    """Your own scans: `<class>/<file>`, `<class>/<split>/<file>` or `<split>/<class>/<file>`.

    Without a test folder, a val folder serves as the test set. Without either, `test_share` of
    each class is held out, by `split_seed`, or as a `split.json` of an earlier run records.
    `up_axis` is the files' own.
    """

    splits = ("train", "val", "test")

    def __init__(
        self,
        data_root: PathLike,
        split: str,
        num_points: int = 1024,
        up_axis: str = "z",
        test_share: float = 0.2,
        split_seed: int = 0,
        split_file: PathLike | None = None,
        **options: Any,
    ) -> None:
        check_up_axis(up_axis)
        require(0 < test_share < 1, f"test_share must lie between 0 and 1, not {test_share}")
        self.root = existing_folder(
            data_root, ". Name the folder of class folders with --data-root"
        )
        self.name, self.up_axis = self.root.resolve().name, up_axis
        self.test_share, self.split_seed, self.split_file = test_share, split_seed, split_file
        self.entries = _list_entries(self.root)
        self.classes = sorted({entry.label for entry in self.entries})
        require(
            len(self.classes) > 1,
            f"{self.root}: needs two or more class folders with scans in them "
            f"({' '.join(READERS)}), but has {len(self.classes)}",
        )
        self.is_presplit = any(entry.split in ("val", "test") for entry in self.entries)
        super().__init__(split, num_points, **options)

    @functools.cached_property
    def scans(self) -> dict[_Entry, Scan]:
        paths = [self.root / entry.name for entry in self.entries]
        return dict(
            zip(
                self.entries,
                load_scans(self.root, paths, self.num_points, self.up_axis),
                strict=True,
            )
        )

    @functools.cached_property
    def members(self) -> dict[str, list[_Entry]]:
        held_out = set() if self.is_presplit else self._held_out()
        members: dict[str, list[_Entry]] = {split: [] for split in self.splits}
        for entry in self.entries:
            members["test" if entry in held_out else entry.split or "train"].append(entry)
        return members | {"test": members["test"] or members["val"]}

    def _held_out(self) -> set[_Entry]:
        if self.split_file is not None:
            try:
                names = set(json.loads(read_text(self.split_file))["test"])
            except (json.JSONDecodeError, KeyError, TypeError):
                raise InputError(f"{self.split_file}: is not a split.json") from None
            digests = {scan.digest for entry, scan in self.scans.items() if entry.name in names}
        else:
            digests = {digest for label in self.classes for digest in self._drawn(label)}
        # Going by content keeps two copies of one scan on the same side.
        return {entry for entry, scan in self.scans.items() if scan.digest in digests}

    def _drawn(self, label: str) -> list[str]:
        def rank(entry: _Entry) -> bytes:
            return hashlib.sha256(
                ascii((self.split_seed, entry.name.rpartition(".")[0])).encode()
            ).digest()

        own = sorted((entry for entry in self.entries if entry.label == label), key=rank)
        digests = list(dict.fromkeys(self.scans[entry].digest for entry in own))
        require(
            len(digests) > 1,
            f"{self.root / label}: needs two or more different scans, to train and to test",
        )
        return digests[: min(max(round(self.test_share * len(digests)), 1), len(digests) - 1)]

    def load(self) -> Clouds:
        entries = self.members[self.split]
        require(entries, f"{self.root}: has no {self.split} scans")
        if untrained := set(self.classes) - {entry.label for entry in self.members["train"]}:
            require(
                not self.members["train"],
                f"{self.root}: class {min(untrained)!r} has no training scans",
            )
        self._log_dropped(entries)
        labels = {name: label for label, name in enumerate(self.classes)}
        return {
            "points": torch.from_numpy(np.stack([self.scans[entry].xyz for entry in entries])),
            "label": torch.tensor([labels[entry.label] for entry in entries]),
        }

    def _log_dropped(self, entries: list[_Entry]) -> None:
        if counts := {e.name: self.scans[e].dropped for e in entries if self.scans[e].dropped}:
            worst = max(counts, key=counts.__getitem__)
            print_log(
                f"Dropped {sum(counts.values()):,} NaN or infinite rows from {len(counts)} of the "
                f"{len(entries)} {self.split} scans; {worst} had the most, {counts[worst]:,}",
                "current",
            )

    @property
    def metainfo(self) -> dict[str, Any]:
        """With a drawn split, digests let a checkpoint refuse the scans it was trained on."""
        drawn = [] if self.is_presplit else self.members[self.split]
        return super().metainfo | {
            "scans": {self.scans[entry].digest: entry.name for entry in drawn}
        }

    def record(self, folder: PathLike) -> None:
        names = {
            split: [entry.name for entry in entries] for split, entries in self.members.items()
        }
        with replacing(Path(folder, "split.json")) as scratch:
            scratch.write_text(
                json.dumps({"format_version": 1, **names}, indent=1), encoding="utf-8"
            )
