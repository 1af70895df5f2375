"""Divides a folder's scans into training, validation and test scans."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from ..errors import InputError, require
from ..io.files import PathLike, read_text, replacing
from .folder_layout import SOLE_CATEGORY, Entry

FORMAT_VERSION = 1
SPLIT_FILE = "split.json"
Members = dict[str, list[Entry]]  # of "train", "val" and "test"
Originals = Mapping[Entry, int]  # a number for each entry, which copies of one scan share


@dataclass(frozen=True)
class SplitRule:
    """`ScanFolder` describes the fields."""

    test_share: float = 0.2
    val_share: float = 0
    split_seed: int = 0
    split_file: str | None = None
    fold: Sequence[int] | None = None

    def __post_init__(self) -> None:
        require(
            0 < self.test_share < 1, f"test_share must lie between 0 and 1, not {self.test_share}"
        )
        require(
            0 <= self.val_share < 1, f"val_share must lie between 0 and 1, not {self.val_share}"
        )
        require(
            self.fold is None or 0 <= self.fold[0] < self.fold[1] > 1,
            f"fold must be (k, K) with 0 <= k < K and K >= 2, not {self.fold}",
        )

    def as_data(self) -> dict[str, Any]:
        """Only what departs from the defaults."""
        usual, fields = asdict(SplitRule()), asdict(self) | {"fold": self.fold and list(self.fold)}
        return {name: value for name, value in fields.items() if value != usual[name]}

    def draws_test_set(self, entries: Sequence[Entry]) -> bool:
        """Whether it chooses the test scans itself, or folders have."""
        return self.fold is not None or all(entry.split in (None, "train") for entry in entries)

    def has_validation(self, entries: Sequence[Entry]) -> bool:
        """A val folder that has to serve as the test set is no validation set."""
        if self.split_file is not None and self.draws_test_set(entries):
            return bool(_read_split(self.split_file)["val"])
        has_both = {"val", "test"} <= {entry.split for entry in entries}
        return self.val_share > 0 or (has_both and self.fold is None)

    def divide(self, originals: Originals, root: Path) -> Members:
        """Copies of one scan stay together, unless folders have put them apart."""
        entries = list(originals)
        if not self.draws_test_set(entries):
            members = {
                split: [e for e in entries if e.split == split]
                for split in ("train", "val", "test")
            }
            if not members["test"]:
                members["test"], members["val"] = members["val"], []
            _check_apart(members, originals, root)
        elif self.split_file is not None:
            names, members = _read_split(self.split_file), {"train": entries}
            for split in ("test", "val"):
                _move(
                    members,
                    split,
                    {originals[e] for e in entries if e.name in names[split]},
                    originals,
                )
            return members
        else:
            members = {"train": entries, "val": []}
            _move(members, "test", self._drawn(entries, originals, "test", root), originals)
        if self.val_share and not members["val"]:
            _move(members, "val", self._drawn(members["train"], originals, "val", root), originals)
        return members

    def _drawn(
        self, entries: list[Entry], originals: Originals, split: str, root: Path
    ) -> set[int]:
        def rank(entry: Entry) -> bytes:
            stem = entry.name.rpartition(".")[0]
            return hashlib.sha256(ascii((self.split_seed, stem)).encode()).digest()

        by_class: dict[str, dict[int, None]] = {}
        first_labels: dict[int, str] = {}
        for entry in sorted(entries, key=rank):
            if first_labels.setdefault(originals[entry], entry.label) == entry.label:
                by_class.setdefault(entry.label, {})[originals[entry]] = None
        drawn: set[int] = set()
        dealt = 0  # folds go on round the classes, so that they come out equally large
        for label in sorted({entry.label for entry in entries}):
            scans = list(by_class.get(label, ()))
            purpose = (
                "to train and to test"
                if split == "test"
                else "beside its test scans, to train and to validate"
            )
            folder = root if label == SOLE_CATEGORY else root / label
            require(len(scans) > 1, f"{folder}: needs two or more different scans, {purpose}")
            if split == "test" and self.fold is not None:
                drawn.update(scans[(self.fold[0] - dealt) % self.fold[1] :: self.fold[1]])
                dealt += len(scans)
            else:
                share = self.test_share if split == "test" else self.val_share
                drawn.update(scans[: min(max(round(share * len(scans)), 1), len(scans) - 1)])
        return drawn


def _move(members: Members, split: str, chosen: set[int], originals: Originals) -> None:
    members[split] = [entry for entry in members["train"] if originals[entry] in chosen]
    members["train"] = [entry for entry in members["train"] if originals[entry] not in chosen]


def _check_apart(members: Members, originals: Originals, root: Path) -> None:
    tested = {originals[entry]: entry for entry in members["test"]}
    for entry in members["val"]:
        if twin := tested.get(originals[entry]):
            raise InputError(
                f"{root}: {entry.name} has the same points as {twin.name}, so the best checkpoint "
                "would be chosen on the test set. Take one of them out"
            )


def write_split(members: Members, folder: PathLike) -> None:
    """Write `split.json`."""
    names = {split: [entry.name for entry in members[split]] for split in ("train", "val", "test")}
    with replacing(Path(folder, SPLIT_FILE)) as scratch:
        text = json.dumps({"format_version": FORMAT_VERSION, **names}, indent=1)
        scratch.write_text(text, encoding="utf-8")


def _read_split(path: PathLike) -> dict[str, set[str]]:
    try:
        stored = json.loads(read_text(path))
        is_newer = stored["format_version"] > FORMAT_VERSION
        test = set(stored["test"])
        names = {"test": test, "val": set(stored.get("val", ())) - test}
    except (json.JSONDecodeError, KeyError, TypeError):
        raise InputError(f"{path}: is not a {SPLIT_FILE}") from None
    require(not is_newer, f"{path}: was written by a newer adaptpoint; upgrade to read it")
    return names
