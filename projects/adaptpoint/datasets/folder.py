import copy
import functools
import hashlib
import json
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ..errors import InputError, require
from ..geometry.fingerprints import find_twins, fingerprints
from ..geometry.scans import check_up_axis
from ..io.files import PathLike, existing_folder, read_text, replacing
from ..io.scans import READERS, Columns
from ..io.tables import column_names
from ..progress import tell
from ..registry import DATASETS
from .base import CloudDataset, Clouds
from .folder_layout import Entry, check_utf8, list_entries
from .scan_cache import Reading, Scan, load_scans
from .training_set import Identities, TrainingSet

SPLIT_FORMAT_VERSION = 1
SPLIT_FILE = "split.json"


@DATASETS.register_module()
class ScanFolder(CloudDataset):
    """Your own scans: `<class>/<file>`, `<class>/<split>/<file>` or `<split>/<class>/<file>`.

    Without a test folder, a val folder serves as the test set. Without either, a share of each
    class is held out.

    Args:
        data_root: The folder.
        split: "train", "val" or "test".
        num_points: How many points each scan is sampled to.
        up_axis: That of the files.
        test_share: The share that is held out.
        split_seed: Chooses which scans those are.
        split_file: The `split.json` of an earlier run, whose choice is taken instead.
        unit_ball: Whether scans are normalised. Otherwise they keep their units.
        columns: For files that do not name x, y and z, as `read_scan` takes them.
        **options: Those of `CloudDataset`.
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
        unit_ball: bool = True,
        columns: Columns = None,
        **options: Any,
    ) -> None:
        check_up_axis(up_axis)
        column_names(columns)
        require(0 < test_share < 1, f"test_share must lie between 0 and 1, not {test_share}")
        self.root = existing_folder(
            data_root, ". Name the folder of class folders with --data-root"
        )
        self.name, self.up_axis, self.unit_ball = self.root.resolve().name, up_axis, unit_ball
        check_utf8(self.name, self.root)
        self.test_share, self.split_seed, self.split_file = test_share, split_seed, split_file
        self.columns = columns
        self.entries = list_entries(self.root)
        self.classes = sorted({entry.label for entry in self.entries})
        require(self.classes, f"{self.root}: has no class folders with scans ({' '.join(READERS)})")
        self.is_presplit = any(entry.split in ("val", "test") for entry in self.entries)
        self.trained: TrainingSet | None = None  # of the model that is to be scored
        super().__init__(split, num_points, **options)

    @property
    def place(self) -> str:
        return str(self.root)

    @property
    def metainfo(self) -> dict[str, Any]:
        return super().metainfo | {"columns": self.columns}

    @functools.cached_property
    def scans(self) -> dict[Entry, Scan]:
        paths = [self.root / entry.name for entry in self.entries]
        scans = load_scans(
            self.root, paths, Reading(self.num_points, self.up_axis, self.unit_ball, self.columns)
        )
        return dict(zip(self.entries, scans, strict=True))

    @functools.cached_property
    def members(self) -> dict[str, list[Entry]]:
        """The entries of each split."""
        held_out = set() if self.is_presplit else self._held_out()
        members: dict[str, list[Entry]] = {split: [] for split in self.splits}
        for entry in self.entries:
            members["test" if entry in held_out else entry.split or "train"].append(entry)
        return members | {"test": members["test"] or members["val"]}

    @functools.cached_property
    def chosen(self) -> list[Entry]:
        """The entries that this dataset gives."""
        if self.trained is not None and self.split == "test":
            return self._to_score(self.trained)
        require(
            len(self.classes) > 1,
            f"{self.root}: needs two or more class folders with scans in them "
            f"({' '.join(READERS)}), but has one",
        )
        trained_classes = {entry.label for entry in self.members["train"]}
        if trained_classes and (untrained := {e.label for e in self.entries} - trained_classes):
            raise InputError(f"{self.root}: class {min(untrained)!r} has no training scans")
        return self.members[self.split]

    def load(self) -> Clouds:
        entries = self.chosen
        require(entries, f"{self.root}: has no {self.split} scans")
        self._tell_dropped(entries)
        labels = {name: label for label, name in enumerate(self.classes)}
        return {
            "points": self._sampled(entries),
            "label": torch.tensor([labels[entry.label] for entry in entries]),
        }

    def real_point_counts(self) -> list[int]:
        return [self.scans[entry].distinct for entry in self.chosen]

    def _sampled(self, entries: list[Entry]) -> torch.Tensor:
        return torch.from_numpy(np.stack([self.scans[entry].xyz for entry in entries]))

    def _tell_dropped(self, entries: list[Entry]) -> None:
        if counts := {e.name: self.scans[e].dropped for e in entries if self.scans[e].dropped}:
            worst = max(counts, key=counts.__getitem__)
            tell(
                f"Dropped {sum(counts.values()):,} NaN or infinite rows from {len(counts)} of the "
                f"{len(entries)} {self.split} scans; {worst} had the most, {counts[worst]:,}"
            )

    # Drawing a split

    @functools.cached_property
    def _originals(self) -> dict[Entry, int]:
        """A number for each entry, which copies of one scan share."""
        prints = self._scan_prints(self.entries)
        originals: list[int] = []
        for number, twin in enumerate(find_twins(prints, prints)):
            originals.append(originals[twin] if 0 <= twin < number else number)
        return dict(zip(self.entries, originals, strict=True))

    def _held_out(self) -> set[Entry]:
        if self.split_file is None:
            labels = {entry.label for entry in self.entries}
            drawn = {original for label in sorted(labels) for original in self._drawn(label)}
        else:
            names = _read_held_out(self.split_file)
            drawn = {self._originals[entry] for entry in self.entries if entry.name in names}
        return {entry for entry, original in self._originals.items() if original in drawn}

    def _drawn(self, label: str) -> list[int]:
        def rank(entry: Entry) -> bytes:
            stem = entry.name.rpartition(".")[0]
            return hashlib.sha256(ascii((self.split_seed, stem)).encode()).digest()

        ranked = sorted((entry for entry in self.entries if entry.label == label), key=rank)
        distinct = list(dict.fromkeys(self._originals[entry] for entry in ranked))
        require(
            len(distinct) > 1,
            f"{self.root / label}: needs two or more different scans, to train and to test",
        )
        return distinct[: min(max(round(self.test_share * len(distinct)), 1), len(distinct) - 1)]

    @property
    def _split_settings(self) -> dict[str, Any]:
        file = self.split_file and str(self.split_file)
        return {"test_share": self.test_share, "split_seed": self.split_seed, "split_file": file}

    def record(self, folder: PathLike) -> None:
        names = {split: [e.name for e in entries] for split, entries in self.members.items()}
        with replacing(Path(folder, SPLIT_FILE)) as scratch:
            text = json.dumps({"format_version": SPLIT_FORMAT_VERSION, **names}, indent=1)
            scratch.write_text(text, encoding="utf-8")

    # Scoring a trained model

    def identities(self) -> Identities:
        return self._identities(self.chosen)

    def _identities(self, entries: list[Entry]) -> Identities:
        prints = torch.stack([fingerprints(self._sampled(entries)), self._scan_prints(entries)], 1)
        digests = [self.scans[entry].digest for entry in entries]
        return Identities([entry.name for entry in entries], prints, digests)

    def _scan_prints(self, entries: list[Entry]) -> torch.Tensor:
        return torch.from_numpy(np.stack([self.scans[entry].fingerprint for entry in entries]))

    def as_training_set(self) -> TrainingSet:
        names, prints, _ = self.identities()
        held_out = None if self.is_presplit else [entry.name for entry in self.members["test"]]
        return TrainingSet(
            self.name, self.classes, prints.flatten(0, 1), names, held_out, self._split_settings
        )

    def for_model(self, trained: TrainingSet) -> "ScanFolder":
        """The folder may have only some of the model's classes."""
        for label in self.classes:
            if label not in trained.classes:
                alike = [name for name in trained.classes if name.casefold() == label.casefold()]
                raise InputError(
                    f"{self.root}: the model has no class {label!r}; "
                    + (
                        f"rename it {alike[0]!r}"
                        if alike
                        else f"it has {', '.join(trained.classes)}"
                    )
                )
        scored = copy.copy(self)
        scored.classes, scored.trained, scored._clouds = list(trained.classes), trained, None
        vars(scored).pop("chosen", None)
        return scored

    def _to_score(self, trained: TrainingSet) -> list[Entry]:
        """The held-out scans of the model's own training folder, or all scans of any other."""
        if self.is_presplit and not trained.files:  # as format version 1 left such a folder
            return self.members["test"] if trained.name == self.name else self.entries
        held = trained.holds(self._identities(self.entries))
        unseen = [entry for entry, is_held in zip(self.entries, held, strict=True) if not is_held]
        seen_names = {entry.name for entry in self.entries} - {entry.name for entry in unseen}
        if len(seen_names.intersection(trained.files)) <= len(trained.files) / 2:
            return self.entries
        if self.is_presplit or trained.split not in (None, self._split_settings):
            return self.members["test"]
        if trained.held_out is None:
            return unseen
        held_out = set(trained.held_out)
        if new := [entry for entry in unseen if entry.name not in held_out]:
            tell(
                f"{len(new)} scans, such as {new[0].name}, came after training and are not scored. "
                "To score them, put them in a folder of their own"
            )
        return [entry for entry in self.entries if entry.name in held_out]


def _read_held_out(path: PathLike) -> set[str]:
    try:
        split = json.loads(read_text(path))
        is_newer = split["format_version"] > SPLIT_FORMAT_VERSION
        names = set(split["test"])
    except (json.JSONDecodeError, KeyError, TypeError):
        raise InputError(f"{path}: is not a {SPLIT_FILE}") from None
    require(not is_newer, f"{path}: was written by a newer adaptpoint; upgrade to read it")
    return names
