"""Some of a dataset's classes, and a few training clouds of each."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from ..batch import STRAY, Batch, select_clouds
from ..errors import InputError, require
from ..geometry.draws import derived_seed, fixed_permutation

Classes = int | str | Sequence[str] | None  # how many to draw, or their names
Parts = Mapping[str, Sequence[str]]

_NAMES_SHOWN = 3


@dataclass(frozen=True)
class Subset:
    """Which clouds of a dataset are kept.

    Attributes:
        name, every_class: Those of the whole dataset.
        classes: Those that are kept, in the same order.
        shots: The clouds of each class, or None for all.
        shot_seed: Chooses them.
    """

    name: str
    every_class: Sequence[str]
    classes: Sequence[str]
    shots: int | None
    shot_seed: int

    def __post_init__(self) -> None:
        require(
            self.shots is None or (type(self.shots) is int and self.shots > 0),
            f"shots must be a positive integer, not {self.shots!r}",
        )
        _check_seed(self.shot_seed)

    @property
    def drops_classes(self) -> bool:
        return len(self.classes) < len(self.every_class)

    @property
    def title(self) -> str:
        """The dataset's name, with the classes."""
        if not self.drops_classes:
            return self.name
        if len(self.classes) <= _NAMES_SHOWN:
            return f"{self.name} ({', '.join(self.classes)})"
        return f"{self.name} ({len(self.classes)} of {len(self.every_class)} classes)"

    def rows(self, names: Sequence[str]) -> list[int]:
        """Which of the clouds of these classes are kept, in order.

        A class's shots do not depend on the other classes, and fewer are a part of more.
        """
        by_class: dict[str, list[int]] = {name: [] for name in self.classes}
        for row, name in enumerate(names):
            by_class.get(name, []).append(row)
        for name, rows in by_class.items() if self.shots else ():
            require(
                len(rows) >= (self.shots or 0),
                f"{self.name}: {name!r} has {len(rows)} training clouds, too few for "
                f"{self.shots} shots",
            )
            seed = derived_seed(self.shot_seed, self.every_class.index(name))
            by_class[name] = [rows[n] for n in fixed_permutation(len(rows), seed)[: self.shots]]
        kept = sorted(row for rows in by_class.values() for row in rows)
        require(kept, f"{self.title}: has no cloud of these classes")
        return kept


def chosen_classes(
    classes: Classes, every_class: Sequence[str], seed: int, origin: str
) -> list[str]:
    """The names that `classes` stands for, in the dataset's order. Letter case does not count."""
    if classes is None:
        return list(every_class)
    if isinstance(classes, int):
        _check_seed(seed)
        require(
            0 < classes <= len(every_class),
            f"{origin}: has {len(every_class)} classes, so {classes} cannot be drawn",
        )
        drawn = fixed_permutation(len(every_class), seed)[:classes]
        return [every_class[number] for number in sorted(drawn.tolist())]
    known = {name.casefold(): name for name in every_class} | {name: name for name in every_class}
    wanted = set()
    for entry in [classes] if isinstance(classes, str) else map(str, classes):
        words = [entry] if entry in known else [word.strip() for word in entry.split(",")]
        for word in filter(None, words):
            if (name := known.get(word, known.get(word.casefold()))) is None:
                raise InputError(
                    f"{origin}: has no class {word!r}; it has {', '.join(every_class)}"
                )
            wanted.add(name)
    require(wanted, f"{origin}: `classes` names no class")
    return [name for name in every_class if name in wanted]


def renumbered(
    clouds: Batch, rows: Sequence[int], before: Sequence[str], after: Sequence[str], parts: Parts
) -> Batch:
    """Some rows of clouds whose labels and parts go from one list of classes to another."""
    kept = select_clouds(clouds, rows)
    kept["label"] = _places(before, after)[kept["label"]]
    if parts and "part" in kept:
        old, new = (
            [(name, part) for name in classes for part in parts[name]]
            for classes in (before, after)
        )
        ids = kept["part"]
        kept["part"] = _places(old, new)[ids.clamp_min(0)].where(ids >= 0, ids)
    return kept


def _places(before: Sequence[object], after: Sequence[object]) -> Tensor:
    """Only a point that a suite added can have the part of a class that is gone."""
    places = {item: place for place, item in enumerate(after)}
    return torch.tensor([places.get(item, STRAY) for item in before])


def _check_seed(seed: int) -> None:
    require(
        isinstance(seed, int) and 0 <= seed < 2**32,
        f"a subset's seed must lie between 0 and 2^32 - 1, not {seed!r}",
    )
