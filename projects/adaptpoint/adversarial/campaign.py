"""Attacking a test set batch by batch, into a file that an interrupted run picks up again."""

import hashlib
import json
import sys
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..datasets.base import CloudDataset, Clouds, are_comparable, concatenate, select
from ..errors import require
from ..geometry.draws import derived_seed, fixed_permutation
from ..geometry.frames import unit_ball_frame
from ..io.hdf5 import read_attributes, read_clouds, write_clouds
from ..progress import printable
from .attacks import Attack
from .victims import Sight

FORMAT_VERSION = 2
_MARK = "adaptpoint_attack"


class Defender(NamedTuple):
    name: str
    model: Any
    digest: str  # of its weights


def digest_of(model: Any, settings: str = "") -> str:
    """Eight hexadecimal digits that tell weights, and any settings, from others."""
    digest = hashlib.sha256()
    for values in model.state_dict().values():
        digest.update(values.cpu().numpy().tobytes())
    digest.update(settings.encode())
    return digest.hexdigest()[:8]


class Campaign:
    """A fixed random choice of test clouds, each with a fixed random wrong class as its target.

    Args:
        dataset: The test set.
        samples: How many of its clouds to take; None takes all.
        seed: Chooses them and their targets.
        batch_size: Clouds at a time.
    """

    def __init__(
        self, dataset: CloudDataset, samples: int | None, seed: int, batch_size: int
    ) -> None:
        require(
            dataset.clouds["points"].shape[2] == 3,
            f"{dataset.name}: its clouds have channels beyond xyz, which attacks cannot move",
        )
        self.dataset, self.seed, self.batch_size = dataset, seed, batch_size
        generator, classes = torch.Generator().manual_seed(seed), len(dataset.classes)
        targets = (
            dataset.clouds["label"]
            + torch.randint(1, classes, (len(dataset),), generator=generator)
        ) % classes
        chosen = fixed_permutation(len(dataset), seed)[:samples]
        self.clean = {key: dataset.clouds[key][chosen] for key in ("points", "label")}
        self.targets = targets[chosen]
        self.identity = dataset.identify(self.clean, f"seed {seed}")

    def frame(self, xyz: Tensor) -> tuple[Tensor | float, Tensor | float]:
        """The centre and radius that put clean clouds in the unit ball, where budgets are set."""
        return (0, 1) if self.dataset.unit_ball else unit_ball_frame(xyz)

    def run(self, attack: Attack, source: Defender, path: Path, sight: Sight) -> None:
        """Bring the file at `path` up to date with `attack` against the model `source`."""
        mark = {"format_version": FORMAT_VERSION, "clouds": self.identity, "attack": repr(attack)}
        mark |= {"source": source.name, "digest": source.digest, "sees": sight.describe()}
        pieces, total = [], len(self.targets)
        if path.exists():
            self._check_origin(path)
            require(
                read_mark(path) | {"clouds": self.identity} == mark,
                f"{path}: was made with other settings; choose another --work-dir",
            )
            pieces.append(read_clouds(path, len(self.dataset.classes)))
        for start in range(len(pieces[0]["label"]) if pieces else 0, total, self.batch_size):
            torch.manual_seed(derived_seed(self.seed, start))
            rows = slice(start, start + self.batch_size)
            pieces.append(self._attacked(attack, source.model, sight, rows))
            write_clouds(path, concatenate(pieces), {_MARK: json.dumps(mark)})
            done = min(start + self.batch_size, total)
            line = f"{path.stem} against {source_of(mark)}: {done}/{total} clouds"
            print(printable(line), file=sys.stderr)

    def _attacked(self, attack: Attack, model: Any, sight: Sight, rows: slice) -> Clouds:
        batch = model.data_preprocessor.cast_data(
            select(self.clean | {"target": self.targets}, rows)
        )
        center, radius = self.frame(batch["points"])

        def victim(xyz: Tensor) -> Tensor:
            return sight.logits(model, xyz * radius + center)

        attacked = attack(
            victim, (batch["points"] - center) / radius, batch["label"], batch["target"]
        )
        return {"points": (attacked * radius + center).cpu(), "label": batch["label"].cpu()}

    def read(self, path: Path) -> Tensor:
        """The attacked clouds of a finished file."""
        self._check_origin(path)
        xyz = read_clouds(path, len(self.dataset.classes))["points"]
        require(
            len(xyz) == len(self.targets),
            f"{path}: is unfinished: {len(xyz)} of {len(self.targets)} clouds",
        )
        return xyz

    def _check_origin(self, path: Path) -> None:
        found = read_mark(path)["clouds"]
        require(
            are_comparable(found, self.identity),
            f"{path}: holds attacks on other clouds ({found}), not on {self.identity}",
        )


def read_mark(path: Path) -> dict[str, Any]:
    mark = json.loads(read_attributes(path).get(_MARK, "{}"))
    require(mark, f"{path}: was not written by `adaptpoint attack`")
    require(mark["format_version"] <= FORMAT_VERSION, f"{path}: was written by a newer adaptpoint")
    return {"sees": []} | mark | {"format_version": FORMAT_VERSION}  # version 1 saw no defence


def source_of(mark: dict[str, Any]) -> str:
    """What a file's clouds were made against."""
    through = f" through {', '.join(mark['sees'])}" if mark["sees"] else ""
    return f"{mark['source']} ({mark['digest']}){through}"
