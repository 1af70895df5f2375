"""Wrapped datasets, and those of other projects, seen as ours."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import torch
from torch.utils.data import default_collate

from ..errors import InputError
from ..geometry.fingerprints import fingerprints
from .base import CloudDataset, Clouds
from .training_set import TrainingSet


def unwrapped(dataset: Any) -> Iterator[Any]:
    """The datasets inside wrappers such as `RepeatDataset` and `ConcatDataset`."""
    if hasattr(dataset, "datasets") or hasattr(dataset, "dataset"):
        for inner in getattr(dataset, "datasets", None) or [dataset.dataset]:
            yield from unwrapped(inner)
    else:
        yield dataset


def metainfo_of(dataset: Any) -> dict[str, Any]:
    """Any dataset's `metainfo`, with at least `name`, `classes`, `up_axis` and `unit_ball`."""
    first = next(unwrapped(dataset))
    metainfo: dict[str, Any] = {"name": type(first).__name__, "up_axis": "y", "unit_ball": True}
    metainfo |= getattr(first, "metainfo", {})
    if "classes" in metainfo:
        return metainfo | {"classes": list(map(str, metainfo["classes"]))}
    count = 1 + max(int(first[row]["label"]) for row in range(len(first)))
    return metainfo | {"classes": list(map(str, range(count)))}


def training_set_of(dataset: Any) -> TrainingSet:
    """What a model learns from, if it is trained on any dataset."""
    first, *others = map(_training_set, unwrapped(dataset))
    for other in others:
        first = first.after(other)
    return first


def _training_set(dataset: Any) -> TrainingSet:
    if isinstance(dataset, CloudDataset):
        return dataset.as_training_set()
    metainfo = metainfo_of(dataset)
    trained = TrainingSet(metainfo["name"], metainfo["classes"])
    stored = getattr(dataset, "get_data_info", dataset.__getitem__)  # before any augmentation
    if "points" not in stored(0):  # its pipeline loads them
        stored = dataset.__getitem__
    clouds = (torch.as_tensor(stored(row)["points"]) for row in range(len(dataset)))
    return replace(trained, prints=torch.cat([fingerprints(c[None, :, :3]) for c in clouds]))


class _InMemory(CloudDataset):
    def __init__(self, source: Any) -> None:
        self.source, metainfo = source, metainfo_of(source)
        self.name, self.classes = metainfo["name"], metainfo["classes"]
        self.up_axis, self.unit_ball = metainfo["up_axis"], metainfo["unit_ball"]
        self.parts = getattr(next(unwrapped(source)), "parts", {})
        super().__init__("test", len(source[0]["points"]))

    def load(self) -> Clouds:
        samples = [self.source[row] for row in range(len(self.source))]
        keys = [key for key in ("points", "label", "part") if key in samples[0]]
        try:
            return default_collate([{key: sample[key] for key in keys} for sample in samples])
        except RuntimeError as error:
            raise InputError(f"{self.name}: its clouds must have one size: {error}") from None


def as_cloud_dataset(dataset: Any) -> CloudDataset:
    """Any dataset whose samples have `points` and `label`, read into memory to be corrupted."""
    return dataset if isinstance(dataset, CloudDataset) else _InMemory(dataset)
