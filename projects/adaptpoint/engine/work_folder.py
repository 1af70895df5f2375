"""A run's folder: its lock, its checkpoints, and the runs that were there before."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import filelock
from mmengine import dist

from ..datasets.folder_layout import check_utf8
from ..datasets.folder_split import SPLIT_FILE
from ..errors import InputError
from ..evaluation.results import FILE_NAME, PREDICTIONS_FILE
from ..io.files import PathLike

LATER_SCORES = "scores"  # the folder for results other than the run's own
_locks: dict[Path, filelock.BaseFileLock] = {}  # so that a process can take its own lock again


class FolderInUseError(InputError):
    """Another process holds a work folder's lock."""


@contextmanager
def locked(folder: PathLike) -> Iterator[None]:
    """Keep other processes out of a work folder. The lock never outlives the process."""
    check_utf8(str(Path(folder).absolute()), folder)
    path = Path(folder, ".lock").resolve()
    lock, is_held = _locks.setdefault(path, filelock.FileLock(path, timeout=0)), [False]
    if dist.is_main_process():
        path.parent.mkdir(parents=True, exist_ok=True)
        with suppress(filelock.Timeout):
            lock.acquire()
            is_held = [True]
    dist.broadcast_object_list(is_held)
    if not is_held[0]:
        raise FolderInUseError(f"{folder}: another run is using it; choose another --work-dir")
    try:
        yield
    finally:
        lock.release()


def epoch_checkpoints(folder: PathLike, prefix: str = "") -> dict[int, Path]:
    """The `<prefix>epoch_N.pth` files of a folder by N, earliest first."""
    pattern = re.compile(rf"{re.escape(prefix)}epoch_(\d+)\.pth")
    matches = ((pattern.fullmatch(path.name), path) for path in Path(folder).glob("*"))
    return dict(sorted((int(match[1]), path) for match, path in matches if match))


def holds_finished_run(folder: PathLike) -> bool:
    return Path(folder, FILE_NAME).exists() and bool(epoch_checkpoints(folder))


def unused_path(path: Path) -> Path:
    """`path`, or if that exists the first free one with a number after its name."""
    free, number = path, 1
    while free.exists():
        number += 1
        free = path.with_name(f"{path.name}_{number}")
    return free


def set_aside_other_run(folder: Path, resumed_from: Path | None, time: str) -> Path | None:
    """Move what another run left in a folder into `before_<time>/`, and return that."""
    found = epoch_checkpoints(folder)
    ours = (epoch for epoch, path in found.items() if resumed_from and path.samefile(resumed_from))
    resumed_epoch = max(ours, default=0)
    others = [path for epoch, path in found.items() if epoch > resumed_epoch]
    if not others:
        return None
    patterns = [FILE_NAME, PREDICTIONS_FILE, SPLIT_FILE]
    if not resumed_epoch:
        patterns += ["best_*.pth", LATER_SCORES]
    shelf = unused_path(folder / f"before_{time}")
    shelf.mkdir()
    for path in others + [path for pattern in patterns for path in folder.glob(pattern)]:
        path.rename(shelf / path.name)
    return shelf
