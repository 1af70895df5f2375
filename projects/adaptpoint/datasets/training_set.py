"""What a model was trained on, and the one guard that keeps those clouds out of every score."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..errors import InputError, require
from ..geometry.fingerprints import WIDTH, find_twins

# A published split cannot be changed, and some hold a few shapes twice.
_TOLERATED_IN_A_BENCHMARK = 0.02


class Identities(NamedTuple):
    """Who the n clouds of a set are."""

    names: Sequence[str]
    prints: Tensor  # (n, k, 9): as the network gets each cloud and, if k = 2, as its file has it
    digests: Sequence[str] = ()  # of the files' bytes, by which format version 1 knew scans


@dataclass(frozen=True)
class TrainingSet:
    """Part of a checkpoint's `meta`.

    Attributes:
        name, classes: The dataset's.
        prints: The (m, 9) fingerprints of every cloud that the weights have learned from.
        files: For a folder of scans, the names of the training files.
        held_out: The names of the files that were drawn for testing, if they are known.
        split: The settings that drew them.
        unused: The names of the files that a few-shot run left out of its training set.
        digests: Those of the training files' bytes, in a checkpoint of format version 1.
        validated: The names of the validation files.
        parts: For a folder of part-labelled scans, the names of each category's parts.
    """

    name: str
    classes: Sequence[str]
    prints: Tensor = field(default_factory=lambda: torch.empty(0, WIDTH))
    files: Sequence[str] = ()
    held_out: Sequence[str] | None = None
    split: Mapping[str, Any] | None = None
    unused: Sequence[str] = ()
    digests: Sequence[str] = ()
    validated: Sequence[str] = ()
    parts: Mapping[str, Sequence[str]] = field(default_factory=dict)

    def as_data(self) -> dict[str, Any]:
        return asdict(self)

    def after(self, earlier: "TrainingSet") -> "TrainingSet":
        """For weights that learned from `earlier` first."""
        return replace(
            self,
            prints=torch.cat([self.prints, earlier.prints]).unique(dim=0),
            digests=sorted({*self.digests, *earlier.digests}),
        )

    def check_goes_on_with(self, now: "TrainingSet", checkpoint: object) -> None:
        """Refuse to resume on other data. A folder may move, and gain or lose some scans."""
        require(
            list(now.classes) == list(self.classes),
            f"{checkpoint}: was trained on other classes than those of {now.name}",
        )
        require(
            now.parts == self.parts,
            f"{checkpoint}: was trained on other parts than those of {now.name}",
        )
        known = sum(twin >= 0 for twin in find_twins(now.prints, self.prints))
        require(
            not len(self.prints) or 2 * known >= min(len(now.prints), len(self.prints)),
            f"{checkpoint}: was trained on other clouds than those of {now.name}; "
            "to start from its weights, use --finetune",
        )

    def holds(self, clouds: Identities) -> list[bool]:
        """Whether each of the clouds was trained on."""
        twins = torch.tensor(find_twins(clouds.prints.flatten(0, 1), self.prints))
        by_points = (twins.view(clouds.prints.shape[:2]) >= 0).any(1).tolist()
        digests = set(self.digests)
        by_bytes = [digest in digests for digest in clouds.digests] or by_points
        return [any(pair) for pair in zip(by_points, by_bytes, strict=True)]

    def check_unseen(self, clouds: Identities, origin: str, is_benchmark: bool = False) -> int:
        """Refuse to score clouds that were trained on.

        Args:
            clouds: Those to be scored.
            origin: Where they are from, for the message.
            is_benchmark: Whether they are a published test set, which may repeat a few.

        Returns:
            How many of them were trained on all the same.
        """
        seen = [name for name, held in zip(clouds.names, self.holds(clouds), strict=True) if held]
        allowed = _TOLERATED_IN_A_BENCHMARK * len(clouds.names) if is_benchmark else 0
        if len(seen) > allowed:
            raise InputError(
                f"{origin}: {seen[0]} has the same points as a cloud that the model is trained on "
                f"({len(seen):,} of the {len(clouds.names):,} to be scored do), so the score would "
                "be too high. Score other clouds, or take those out"
            )
        return len(seen)
