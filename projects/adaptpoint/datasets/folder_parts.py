"""A folder of scans that have a label for each point."""

import functools
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..batch import UNLABELED
from ..errors import InputError, require
from ..io.files import PathLike
from ..io.labels import MOST_LABELS, label_value
from ..io.names import simplified
from ..progress import tell
from ..registry import DATASETS
from .base import Clouds
from .folder import ScanFolder
from .folder_layout import SOLE_CATEGORY, Entry, list_part_entries
from .part_naming import Listed, PartNaming
from .scan_cache import Reading, raise_faults
from .training_set import TrainingSet

_UNCLASSIFIED = ("0", "1")  # what a LAS file has until someone classifies it


@DATASETS.register_module()
class PartFolder(ScanFolder):
    """Your own scans with a label for each point, for part segmentation.

    Scans of one category lie in the folder itself, or in its `train`, `val` and `test`. Those of
    several lie in folders as `ScanFolder`'s classes do. A category has the parts that its scans
    have. Points with a blank or NaN label are neither trained on nor scored.

    Args:
        data_root: The folder.
        split: "train", "val" or "test".
        num_points: How many points each scan is sampled to.
        label_field: The field that holds whole numbers or words. By default the one called
            "label", "part", "class" or "classification".
        parts: The part that each label stands for, as `["2=ground", "5=crown"]`. A word
            alone names itself, labels with one name are merged, and "tree:1=trunk" holds for one
            category. Any other label is then an error. By default each label names itself.
        ignore_labels: Labels whose points are neither trained on nor scored. So are negative
            ones, unless `parts` names them.
        **options: Those of `ScanFolder`.
    """

    def __init__(
        self,
        data_root: PathLike,
        split: str,
        num_points: int = 2048,
        label_field: str | None = None,
        parts: Listed = None,
        ignore_labels: Listed = None,
        **options: Any,
    ) -> None:
        self.label_field, self.naming = label_field, PartNaming(parts, ignore_labels)
        super().__init__(data_root, split, num_points, **options)

    def list_entries(self) -> list[Entry]:
        return list_part_entries(self.root)

    @property
    def reading(self) -> Reading:
        return super().reading._replace(has_labels=True, label_field=self.label_field)

    @property
    def metainfo(self) -> dict[str, Any]:
        """With what it takes to write predictions as the files have their labels."""
        labels = [
            label_value(self._first_labels.get(category, {}).get(name, name))
            for category, names in self.parts.items()
            for name in names
        ]
        fields = Counter(scan.legend.field for scan in self.scans.values())
        field = fields.most_common(1)[0][0]
        return super().metainfo | {"part_labels": labels, "label_field": field}

    @property
    def parts(self) -> Mapping[str, Sequence[str]]:  # type: ignore[override]
        if self.trained is not None:
            return self.trained.parts
        return {category: list(self._first_labels[category]) for category in self.classes}

    @property
    def part_names(self) -> list[str]:
        is_sole = len(self.classes) == 1
        return list(self.parts[self.classes[0]]) if is_sole else super().part_names

    @functools.cached_property
    def _label_names(self) -> dict[Entry, dict[str, str | None]]:
        """The part that each of a scan's labels stands for, or None."""

        def named(entry: Entry, path: Path) -> dict[str, str | None]:
            labels = self.scans[entry].legend.names
            return {label: self.naming.name_of(label, entry.label, path) for label in labels}

        return dict(zip(self.entries, self._for_each(self.entries, named), strict=True))

    @functools.cached_property
    def _first_labels(self) -> dict[str, dict[str, str]]:
        """Each category's parts in their order, and the label that stands for each."""
        found: dict[str, dict[str, str]] = {entry.label: {} for entry in self.entries}
        for entry, names in self._label_names.items():
            found[entry.label] |= {label: name for label, name in names.items() if name}
        first_labels = {}
        for category, names_of in found.items():
            by_name: dict[str, tuple[str, str]] = {}
            for label in self.naming.in_order(names_of, category):
                by_name.setdefault(names_of[label].casefold(), (names_of[label], label))
            first_labels[category] = dict(by_name.values())
        return first_labels

    def _for_each(self, entries: list[Entry], work: Callable[[Entry, Path], Any]) -> list[Any]:
        """Names several faulty files at once."""
        results, faults = [], []
        for entry in entries:
            try:
                results.append(work(entry, self.root / entry.name))
            except InputError as error:
                faults.append(str(error))
        raise_faults(faults)
        return results

    def check_learnable(self) -> None:
        categories = self.subset.every_class if self.subset else self.classes
        self.naming.check_categories(categories, self.root)
        count = len(self.part_names)
        require(
            1 < count <= MOST_LABELS * len(self.classes),
            f"{self.root}: needs from 2 to {MOST_LABELS} parts, but the "
            f"{self.metainfo['label_field']!r} of its scans gives {count}. "
            "If another field holds the labels, name it with --label-field",
        )
        if not self.naming.rules:
            self._check_classified()

    def _check_classified(self) -> None:
        """A scan that nobody has classified would pass for one of a part of its own."""
        legends = {entry: self.scans[entry].legend for entry in self.entries}
        in_use = {name for some in legends.values() if len(some.names) > 1 for name in some.names}
        for entry, (field, names) in legends.items():
            is_blank = len(names) == 1 and names[0] in _UNCLASSIFIED and names[0] not in in_use
            if is_blank and simplified(field) == "classification":
                raise InputError(
                    f"{self.root / entry.name}: is unclassified: every point has the class "
                    f"{names[0]}. Move it away, or if that is a part, name the parts with --parts"
                )

    def load(self) -> Clouds:
        clouds = super().load()
        clouds["part"] = torch.stack(self._for_each(self.chosen, self._sampled_parts))
        return clouds

    def _sampled_parts(self, entry: Entry, path: Path) -> Tensor:
        """(num_points,) parts, numbered through all categories."""
        category, scan = self.category_of(entry), self.scans[entry]
        known = [name.casefold() for name in self.parts[category]]
        first, numbers = self.part_owners.index(self.classes.index(category)), []
        for label, name in self._label_names[entry].items():
            if name is not None and name.casefold() not in known:
                raise InputError(
                    f"{path}: has the unknown label {label_value(label)!r}; the model's parts are "
                    f"{', '.join(self.parts[category])}. Name one of them for it with --parts, "
                    "or leave its points out with --ignore-labels"
                )
            numbers.append(UNLABELED if name is None else first + known.index(name.casefold()))
        parts = np.array([*numbers, UNLABELED])[scan.labels]  # a blank's index is −1
        require(
            (parts != UNLABELED).any(),
            f"{path}: its {scan.legend.field!r} is blank or ignored at every sampled point; "
            "move the scan away",
        )
        return torch.from_numpy(parts).long()

    def record(self, folder: PathLike) -> None:
        super().record(folder)
        parts = self.clouds["part"]
        counts = parts[parts >= 0].bincount(minlength=len(self.part_names)).tolist()
        shares = [
            f"{name} {count / sum(counts):.1%}" if count else f"{name} (in no training sample)"
            for name, count in zip(self.part_names, counts, strict=True)
        ]
        tell(f"Parts ({len(shares)}), from {self.metainfo['label_field']!r}: {', '.join(shares)}")

    def identify(self, clouds: Clouds, origin: str) -> str:
        """The same scans under other parts, or with other points ignored, are another set."""
        labels = torch.cat([clouds["label"][:, None], clouds["part"]], 1)
        return super().identify(clouds | {"label": labels}, origin)

    def as_training_set(self) -> TrainingSet:
        return replace(super().as_training_set(), parts=self.parts)

    def category_of(self, entry: Entry) -> str:
        """With a model of one category, any folder of one is taken to hold that."""
        return self.classes[0] if len(self.classes) == 1 else entry.label

    def check_classes_known(self, trained: TrainingSet) -> None:
        require(
            trained.parts,
            f"{self.root}: a folder of parts can score only a model that was trained on one",
        )
        is_unnamed = [SOLE_CATEGORY] in (self.classes, list(trained.classes))
        if is_unnamed and len(self.classes) == len(trained.classes):
            return
        require(
            self.classes != [SOLE_CATEGORY],
            f"{self.root}: put its scans in folders named for the model's categories, "
            f"{', '.join(trained.classes)}",
        )
        super().check_classes_known(trained)
