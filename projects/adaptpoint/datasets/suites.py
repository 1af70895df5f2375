"""Corrupted test suites: a clean split, and each corruption at five severities."""

from pathlib import Path

import torch

from ..batch import first_points, per_point_keys, take_points
from ..errors import InputError, require
from ..geometry.draws import derived_seed
from ..io.files import PathLike, existing_folder
from .base import CloudDataset, Clouds, concatenate, select
from .corrupting import corrupt_batch
from .suite_kinds import CLEAN, DEFAULT_SUITE, Mark, Split, SuiteKind, suite_kind
from .training_set import Identities

FORMAT_VERSION = 2
_CLOUDS_AT_ONCE = 128  # part of the format: it decides which draws a cloud gets


class Suite:
    """Gives one split at a time.

    Attributes:
        dataset: Gives the classes and the pipeline.
        kind: The corruptions.
        clean: The clean split.
        seed: That of the corruptions, or None for an official suite.
    """

    def __init__(
        self, dataset: CloudDataset, kind: SuiteKind, clean: Clouds, seed: int | None
    ) -> None:
        self.dataset, self.kind, self.clean, self.seed = dataset, kind, clean, seed

    def load(self, split: Split) -> Clouds:
        raise NotImplementedError

    def identities(self) -> Identities:
        """Who the clean clouds are."""
        raise NotImplementedError

    @property
    def place(self) -> str:
        """Where the clouds are, for messages."""
        return self.dataset.place

    @property
    def source(self) -> str:
        return "official" if self.seed is None else "generated"

    @property
    def identity(self) -> str:
        """Equal for two suites whose scores can be compared."""
        origin = "official" if self.seed is None else f"seed {self.seed}"
        if self.kind.name != DEFAULT_SUITE:
            origin = f"{self.kind.name} {origin}"
        return self.dataset.identify(self.clean, origin)


class GeneratedSuite(Suite):
    """Corrupts a dataset's clouds on demand. It is not the benchmark, whose seed is unknown."""

    seed: int

    def __init__(self, dataset: CloudDataset, seed: int = 0, kind: SuiteKind | None = None) -> None:
        require(seed >= 0, f"the suite's seed must not be negative, but is {seed}")
        super().__init__(dataset, kind or suite_kind(), dataset.clouds, seed)

    def identities(self) -> Identities:
        return self.dataset.identities()

    def load(self, split: Split) -> Clouds:
        if split == CLEAN:
            return self.clean
        seed = derived_seed(self.seed, self.kind.splits.index(split))
        generator = torch.Generator().manual_seed(seed)
        pieces, counts = [], self.dataset.real_point_counts()

        def corrupt(clouds: Clouds) -> Clouds:
            return corrupt_batch(clouds, *split, generator, self.dataset.unit_ball)

        for start in range(0, len(self.dataset), _CLOUDS_AT_ONCE):
            pieces.append(corrupt(select(self.clean, slice(start, start + _CLOUDS_AT_ONCE))))
        corrupted, full = concatenate(pieces), self.clean["points"].shape[1]
        # A sparse scan is padded by repeats, which would stand in for the points that it loses.
        for row in (row for row, count in enumerate(counts) if count < full):
            real = corrupt(first_points(select(self.clean, slice(row, row + 1)), counts[row]))
            index = _padding(
                counts[row], real["points"].shape[1], full, corrupted["points"].shape[1]
            )
            padded = take_points(real, index[None])
            for key in per_point_keys(padded):
                corrupted[key][row] = padded[key][0]
        return corrupted

    def write(self, folder: PathLike) -> None:
        """Write the official layout. Every file is marked, so none passes for an official one."""
        paths = {split: Path(folder, self.kind.file_name(split)) for split in self.kind.splits}
        mark = {
            "format_version": FORMAT_VERSION,
            "identity": self.identity,
            "kind": self.kind.name,
            "seed": self.seed,
            "classes": list(self.dataset.classes),
        }
        for path in paths.values():
            require(
                not path.exists() or _suite_of(self.kind.read_mark(path)) == mark,
                f"{path}: belongs to another suite; choose an empty folder",
            )
        # The clean file says whose clouds these are, so that training scans are known in it too.
        names, prints, _ = self.identities()
        clouds = {"clouds": {"names": list(names), "prints": prints.tolist()}}
        for split, path in paths.items():
            self.kind.write(path, self.load(split), mark | clouds if split == CLEAN else mark)


class StoredSuite(Suite):
    """A folder in a benchmark's layout. Every file is checked at once."""

    def __init__(
        self, dataset: CloudDataset, folder: PathLike, kind: SuiteKind | None = None
    ) -> None:
        self.dataset, self.kind, self.folder = (
            dataset,
            kind or suite_kind(),
            existing_folder(folder),
        )
        splits = self.kind.splits
        paths = [self.folder / self.kind.file_name(split) for split in splits]
        if missing := [path for path in paths if not path.exists()]:
            raise InputError(
                f"{missing[0]}: no such file; the folder lacks {len(missing)} of the {len(paths)} "
                f"files of the suite {self.kind.name}"
            )
        self.mark = self.kind.read_mark(paths[0])
        require(
            self.mark.get("format_version", 0) <= FORMAT_VERSION,
            f"{paths[0]}: was written by a newer adaptpoint; upgrade to read it",
        )
        is_own = self.mark.get("classes") == list(dataset.classes)
        self.stored = dataset if is_own else dataset.whole  # has the classes of the files
        require(
            not self.mark or self.mark["classes"] == list(self.stored.classes),
            f"{paths[0]}: was generated for other classes than those of {dataset.name}",
        )
        super().__init__(dataset, self.kind, self.load(CLEAN), self.mark.get("seed"))
        for split, path in zip(splits[1:], paths[1:], strict=True):
            require(
                self.kind.read_mark(path) == _suite_of(self.mark),
                f"{path}: belongs to another suite than {paths[0].name}",
            )
            found, wanted = len(self.load(split)["label"]), len(self.clean["label"])
            require(
                found == wanted, f"{path}: has {found} clouds, but {paths[0].name} has {wanted}"
            )

    @property
    def place(self) -> str:
        return str(self.folder)

    @property
    def identity(self) -> str:
        if not self.mark:
            return super().identity
        identity, subset = self.mark["identity"], self.dataset.subset
        if subset is not None and list(subset.classes) != self.mark["classes"]:
            among = f"among {len(self.dataset.classes)} classes"
            identity += f", only {', '.join(subset.classes)}, {among}"
        stored_kind = self.mark.get("kind", DEFAULT_SUITE)
        return identity if stored_kind == self.kind.name else f"{identity}, only {self.kind.name}"

    def identities(self) -> Identities:
        if stored := self.mark.get("clouds"):
            rows = self.dataset.rows_kept(self._read(CLEAN), self.stored.classes)
            names = [stored["names"][row] for row in rows]
            return Identities(names, torch.tensor(stored["prints"])[rows])
        return CloudDataset.identities(self.dataset.with_clouds(self.clean))

    def load(self, split: Split) -> Clouds:
        return self.dataset.narrowed(self._read(split), self.stored.classes)

    def _read(self, split: Split) -> Clouds:
        path = self.folder / self.kind.file_name(split)
        return self.kind.read(path, self.stored, is_official=not self.mark)


def open_suite(
    dataset: CloudDataset, folder: PathLike | None, seed: int = 0, kind: SuiteKind | None = None
) -> Suite:
    """The suite in `folder`, or without one a suite generated from the dataset by `seed`."""
    if folder is None:
        return GeneratedSuite(dataset, seed, kind)
    return StoredSuite(dataset, folder, kind)


def _padding(before: int, after: int, full_before: int, full_after: int) -> torch.Tensor:
    """Repeats a sparse cloud's corrupted points up to a full one's size. Added points stay last."""
    if after <= before or full_after <= full_before:
        return torch.arange(full_after) % after
    added = torch.arange(full_after - full_before) % (after - before)
    return torch.cat([torch.arange(full_before) % before, before + added])


def _suite_of(mark: Mark) -> Mark:
    """The part of a mark that all files of a suite share."""
    return {key: value for key, value in mark.items() if key != "clouds"}
