import copy
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from ..errors import InputError, require
from ..geometry.fingerprints import find_twins, fingerprints
from ..geometry.inputs import Inputs, checked_inputs, directions_of
from ..geometry.scans import check_up_axis
from ..io.files import PathLike, existing_folder
from ..io.scans import READERS, Columns
from ..io.tables import column_names
from ..progress import tell
from ..registry import DATASETS
from .base import CloudDataset, Clouds
from .folder_layout import Entry, check_utf8, list_entries
from .folder_split import Members, SplitRule, write_split
from .scan_cache import Reading, Scan, load_scans
from .subsets import Subset
from .training_set import Identities, TrainingSet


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
        val_share: The share of the rest that is kept for validation, if there is no val folder.
        fold: `(k, K)` holds out the k-th of K equal parts of all scans instead, from k = 0.
        split_seed: Chooses which scans those are.
        split_file: The `split.json` of an earlier run, whose choice is taken instead.
        unit_ball: Whether scans are normalised. Otherwise they keep their units.
        columns: For files that do not name x, y and z, as `read_scan` takes them.
        inputs: What a point has after xyz: any of "size", "intensity", "color" and "normals".
        **options: Those of `CloudDataset`.
    """

    splits = ("train", "val", "test")
    loads_subset = True
    _of_other_classes: frozenset[str] = frozenset()  # the files that a subset leaves out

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
        val_share: float = 0,
        fold: Sequence[int] | None = None,
        inputs: Inputs = None,
        **options: Any,
    ) -> None:
        check_up_axis(up_axis)
        column_names(columns)
        self.root = existing_folder(data_root, ". Name the folder of scans with --data-root")
        self.name, self.up_axis, self.unit_ball = self.root.resolve().name, up_axis, unit_ball
        check_utf8(self.name, self.root)
        self.rule = SplitRule(
            test_share, val_share, split_seed, str(split_file) if split_file else None, fold
        )
        self.columns, self.inputs = columns, checked_inputs(inputs)
        self.directions = directions_of(self.inputs)
        self.entries = self.list_entries()
        self.classes = sorted({entry.label for entry in self.entries})
        require(self.classes, f"{self.root}: has no class folders with scans ({' '.join(READERS)})")
        self.is_presplit = not self.rule.draws_test_set(self.entries)
        self.trained: TrainingSet | None = None  # of the model that is to be scored
        super().__init__(split, num_points, **options)

    def list_entries(self) -> list[Entry]:
        return list_entries(self.root)

    def category_of(self, entry: Entry) -> str:
        return entry.label

    @property
    def reading(self) -> Reading:
        return Reading(self.num_points, self.up_axis, self.unit_ball, self.columns, self.inputs)

    @property
    def place(self) -> str:
        return str(self.root)

    @property
    def metainfo(self) -> dict[str, Any]:
        return super().metainfo | {"columns": self.columns, "inputs": list(self.inputs)}

    @functools.cached_property
    def scans(self) -> dict[Entry, Scan]:
        paths = [self.root / entry.name for entry in self.entries]
        return dict(zip(self.entries, load_scans(self.root, paths, self.reading), strict=True))

    @functools.cached_property
    def members(self) -> Members:
        """The entries of each split."""
        prints = self._scan_prints(self.entries)
        originals: list[int] = []
        for number, twin in enumerate(find_twins(prints, prints)):
            originals.append(originals[twin] if 0 <= twin < number else number)
        members = self.rule.divide(dict(zip(self.entries, originals, strict=True)), self.root)
        if self.subset is not None and self.subset.shots:
            rows = self.subset.rows([entry.label for entry in members["train"]])
            members["train"] = [members["train"][row] for row in rows]
        return members

    def _keep(self, subset: Subset) -> None:
        super()._keep(subset)
        self._of_other_classes = frozenset(
            entry.name for entry in self.entries if entry.label not in subset.classes
        )
        self.entries = [entry for entry in self.entries if entry.label in subset.classes]

    @property
    def has_validation(self) -> bool:
        return self.rule.has_validation(self.entries)

    @functools.cached_property
    def chosen(self) -> list[Entry]:
        """The entries that this dataset gives."""
        if self.trained is not None and self.split == "test":
            return self._to_score(self.trained)
        self.check_learnable()
        trained_classes = {entry.label for entry in self.members["train"]}
        if trained_classes and (untrained := {e.label for e in self.entries} - trained_classes):
            raise InputError(f"{self.root}: class {min(untrained)!r} has no training scans")
        return self.members[self.split]

    def check_learnable(self) -> None:
        """Refuse a folder that leaves a model nothing to tell apart."""
        require(
            len(self.classes) > 1,
            f"{self.root}: needs two or more class folders with scans in them "
            f"({' '.join(READERS)}), but has one",
        )

    def load(self) -> Clouds:
        entries = self.chosen
        require(entries, f"{self.root}: has no {self.split} scans")
        self._tell_dropped(entries)
        labels = {name: label for label, name in enumerate(self.classes)}
        return {
            "points": self._sampled(entries),
            "label": torch.tensor([labels[self.category_of(entry)] for entry in entries]),
        }

    def real_point_counts(self) -> list[int]:
        return [self.scans[entry].distinct for entry in self.chosen]

    def _sampled(self, entries: list[Entry]) -> torch.Tensor:
        return torch.from_numpy(np.stack([self.scans[entry].points for entry in entries]))

    def _tell_dropped(self, entries: list[Entry]) -> None:
        if counts := {e.name: self.scans[e].dropped for e in entries if self.scans[e].dropped}:
            worst = max(counts, key=counts.__getitem__)
            tell(
                f"Dropped {sum(counts.values()):,} NaN or infinite rows from {len(counts)} of the "
                f"{len(entries)} {self.split} scans; {worst} had the most, {counts[worst]:,}"
            )

    def record(self, folder: PathLike) -> None:
        write_split(self.members, folder)

    # Scoring a trained model

    def identities(self) -> Identities:
        return self._identities(self.chosen)

    def _identities(self, entries: list[Entry]) -> Identities:
        xyz = self._sampled(entries)[..., :3]
        prints = torch.stack([fingerprints(xyz), self._scan_prints(entries)], 1)
        digests = [self.scans[entry].digest for entry in entries]
        return Identities([entry.name for entry in entries], prints, digests)

    def _scan_prints(self, entries: list[Entry]) -> torch.Tensor:
        return torch.from_numpy(np.stack([self.scans[entry].fingerprint for entry in entries]))

    def as_training_set(self) -> TrainingSet:
        names, prints, _ = self.identities()
        held_out = None if self.is_presplit else [entry.name for entry in self.members["test"]]
        validated = [entry.name for entry in self.members["val"]]
        used = {entry for entries in self.members.values() for entry in entries}
        return TrainingSet(
            self.name,
            self.classes,
            prints.flatten(0, 1),
            names,
            held_out,
            self.rule.as_data(),
            unused=[entry.name for entry in self.entries if entry not in used],
            validated=validated,
        )

    def check_classes_known(self, trained: TrainingSet) -> None:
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

    def for_model(self, trained: TrainingSet) -> "ScanFolder":
        self.check_classes_known(trained)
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
        files = set(trained.files) - self._of_other_classes
        if len(seen_names & files) <= len(files) / 2:
            return self.entries
        if self.is_presplit or trained.split not in (None, self.rule.as_data()):
            return self.members["test"]
        if trained.held_out is None:
            return unseen
        held_out = set(trained.held_out)
        known = held_out.union(trained.validated, trained.unused)
        if new := [entry for entry in unseen if entry.name not in known]:
            tell(
                f"{len(new)} scans, such as {new[0].name}, came after training and are not scored. "
                "To score them, put them in a folder of their own"
            )
        return [entry for entry in self.entries if entry.name in held_out]
