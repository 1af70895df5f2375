"""Getting a benchmark's files to where the configs look for them."""

import os
import tempfile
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


class Fetched(NamedTuple):
    root: Path  # for --data-root, or for a suite --corrupted-root
    test_clouds: int
    remarks: list[str]  # how it differs from the official release


def fetch(name: str, source: PathLike | None = None, out: PathLike = "data") -> Fetched:
    """Lay a benchmark out under `out`, from its own link or from `source`.

    `source` is a zip or tar file, a folder, or an http(s) URL. The benchmark's folder appears only
    once training could read all of it. One that is there already is checked, and never changed.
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
    with tempfile.TemporaryDirectory(prefix=".fetch-", dir=folder.parent) as scratch:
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
                archives.extract(members, _top(release, members, origin), staged)
            fetched = _checked(release, staged)
        except InputError as error:  # the scratch paths would mean nothing to the user
            message = str(error).replace(str(staged), origin).replace(str(archive), origin)
            raise InputError(message) from error
        staged.replace(folder)
    return fetched._replace(root=folder / release.inner)


def _top(release: Release, members: list[archives.Member], origin: str) -> PurePosixPath:
    """The archive's folder that holds the release. Of several, the one that has its name."""
    tops = {
        member.name.parents[landmark.count("/")]
        for member in members
        for landmark in release.landmarks
        if member.name.match(landmark)
    }
    require(tops, f"{origin}: holds no {' or '.join(release.landmarks)}")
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
        remarks += ["It is a generated suite, not the benchmark."] * (suite.source == "generated")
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
