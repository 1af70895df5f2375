"""Getting a benchmark's files to where the configs look for them."""

import os
import re
import signal
import tempfile
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from ..configuration import dataset_config
from ..datasets.suites import StoredSuite
from ..errors import InputError, require
from ..io import archives
from ..io.download import download
from ..io.files import PathLike
from ..registry import DATASETS
from ..releases import RELEASES, Release

_OTHER_SPLITS = re.compile(r"nobg|split\d")  # of ScanObjectNN


class Fetched(NamedTuple):
    root: Path  # for --data-root, or for a suite --corrupted-root
    test_clouds: int
    remarks: list[str]  # how it differs from the official release


def fetch(name: str, source: PathLike | None = None, out: PathLike = "data") -> Fetched:
    """Lay a benchmark out under `out`, from its own link or from `source`.

    The benchmark's folder appears only once training could read all of it. One that is there
    already is checked, and never changed.

    Args:
        name: one of `releases.RELEASES`.
        source: a zip or tar file, a folder, or an http(s) URL. None takes the benchmark's link.
        out: the folder in which the benchmark's own is made.
    """
    require(name in RELEASES, f"unknown benchmark {name!r}; choose from {', '.join(RELEASES)}")
    release, folder = RELEASES[name], Path(out, RELEASES[name].folder)
    if folder.exists() and any(folder.iterdir()):
        require(source is None, f"{folder}: is not empty; move it away, or choose another --out")
        return _checked(release, folder)

    steps = (
        f"Download {release.by_hand} in a browser, then run: adaptpoint fetch {name} --from FILE"
    )
    origin = os.fspath(source or release.url or "")
    require(origin, f"{name}: has no direct link. {steps}")
    folder.parent.mkdir(parents=True, exist_ok=True)
    with (
        _unwinding_on_sigterm(),
        tempfile.TemporaryDirectory(prefix=".fetch-", dir=folder.parent) as scratch,
    ):
        archive, staged = Path(origin), Path(scratch, "files")
        if origin.lower().startswith(("http://", "https://")):
            archive = Path(scratch, "download")
            try:
                digest = download(origin, archive)
                wanted = release.md5 if origin == release.url else None
                require(wanted in (None, digest), f"{origin}: has MD5 {digest}, not {wanted}")
            except InputError as error:
                raise InputError(f"{error}. {steps}") from error
        try:
            with archives.opened(archive) as members:
                top, place = _layout(release, members, origin)
                archives.extract(members, top, staged / place)
            fetched = _checked(release, staged)
        except InputError as error:  # the scratch paths would mean nothing to the user
            message = str(error).replace(str(staged), origin).replace(str(archive), origin)
            raise InputError(message) from error
        staged.replace(folder)
    return fetched._replace(root=folder / release.inner)


@contextmanager
def _unwinding_on_sigterm() -> Iterator[None]:
    """SIGTERM would end the process at once, and leave the scratch folder behind."""
    is_main = threading.current_thread() is threading.main_thread()
    if not is_main or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        yield
        return

    def leave(number: int, frame: object) -> None:
        raise SystemExit(128 + number)

    signal.signal(signal.SIGTERM, leave)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)


def _layout(
    release: Release, members: list[archives.Member], origin: str
) -> tuple[PurePosixPath, str]:
    """The archive's folder to unpack, and where it goes in the benchmark's."""
    if tops := _tops(release.landmarks, members):
        return _one_of(tops, release, origin), ""
    # The inner folder alone will do, but not one of its siblings, whose files have the same names.
    inner = [landmark.removeprefix(f"{release.inner}/") for landmark in release.landmarks]
    tops = {
        top
        for top in _tops(inner, members)
        if not _OTHER_SPLITS.search(top.name or Path(origin).resolve().name)
    }
    require(tops, f"{origin}: holds no {' or '.join(release.landmarks)}")
    return _one_of(tops, release, origin), release.inner


def _tops(landmarks: Sequence[str], members: list[archives.Member]) -> set[PurePosixPath]:
    return {
        member.name.parents[landmark.count("/")]
        for member in members
        for landmark in landmarks
        if member.name.match(landmark)
    }


def _one_of(tops: set[PurePosixPath], release: Release, origin: str) -> PurePosixPath:
    """Of several folders that could hold the release, the one that has its name."""
    tops = {top for top in tops if top.name.lower().replace("-", "_") == release.folder} or tops
    require(
        len(tops) == 1,
        f"{origin}: has several fitting folders ({', '.join(sorted(map(str, tops)))}); "
        "unpack it, and name one with --from",
    )
    return tops.pop()


def _checked(release: Release, folder: Path) -> Fetched:
    root, remarks = folder / release.inner, []
    cfg = dataset_config(release.dataset)
    train, test = (
        {**loader.dataset, "data_root": root}
        for loader in (cfg.train_dataloader, cfg.test_dataloader)
    )
    if release.is_suite:
        suite = StoredSuite(DATASETS.build(test | {"lazy_init": True}), root)
        count = len(suite.clean["label"])
        if suite.source == "generated":
            remarks.append("It is a generated suite, not the benchmark.")
    else:
        DATASETS.build(train)
        count = len(DATASETS.build(test))
    if count != release.test_clouds:
        # The files of different benchmarks have the same names, and their labels may fit too.
        for other in RELEASES.values():
            if count == other.test_clouds:
                name = dataset_config(other.dataset).test_dataloader.dataset.type
                raise InputError(f"{root}: has {name}'s {count:,} clouds")
        remarks.append(f"The official release has {release.test_clouds:,} test clouds.")
    return Fetched(root, count, remarks)
