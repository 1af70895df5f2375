"""Every link here is to a server on 127.0.0.1."""

import gzip
import hashlib
import http.server
import shutil
import signal
import tarfile
import threading
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch

from adaptpoint import apis
from adaptpoint.datasets.suite_kinds import suite_kind
from adaptpoint.io import archives
from adaptpoint.registry import DATASETS
from adaptpoint.releases import RELEASES
from helpers import refusal, run, shapes, write_h5, write_scanobjectnn


@pytest.fixture(autouse=True)
def unlinked(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    for name, release in RELEASES.items():
        monkeypatch.setitem(RELEASES, name, release._replace(url=None))


class Handler(http.server.SimpleHTTPRequestHandler):
    def do_GET(self):
        if self.path != "/cut.zip":
            return super().do_GET()
        self.send_response(200)
        self.send_header("Content-Length", "1000")
        self.end_headers()
        return self.wfile.write(b"PK")

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as local:
        threading.Thread(target=local.serve_forever, args=[0.01]).start()
        yield f"http://127.0.0.1:{local.server_port}"
        local.shutdown()


def write_release(name, folder, count=3):
    release, clouds = RELEASES[name], shapes(3, 2048)
    if name == "scanobjectnn":
        return write_scanobjectnn(folder / "main_split", count)
    files = ["ply_data_train0.h5", "ply_data_test0.h5"]
    if release.is_suite:
        files, clouds = (
            [suite_kind().file_name(split) for split in suite_kind().splits],
            torch.rand(count, 4, 3),
        )
    for file in files:
        write_h5(folder / file, clouds, [0] * count, pid=np.zeros(clouds.shape[:2], int))
    return folder


def packed(name, kind="zip", inside="some/folder"):
    write_release(name, Path("unpacked", inside))
    return Path(shutil.make_archive("a", kind, "unpacked"))


def link(monkeypatch, url, md5=None):
    monkeypatch.setitem(RELEASES, "modelnet40", RELEASES["modelnet40"]._replace(url=url, md5=md5))


def test_a_download_lands_where_the_config_looks_and_happens_once(server, monkeypatch, capsys):
    archive = packed("modelnet40")
    link(monkeypatch, f"{server}/a.zip", hashlib.md5(archive.read_bytes()).hexdigest())
    run("fetch", "ModelNet40")
    archive.unlink()
    run("fetch", "modelnet40")
    assert capsys.readouterr().out.count("3 test clouds. The official release has 2,468") == 2
    assert [path.name for path in Path("data").iterdir()] == ["modelnet40_ply_hdf5_2048"]
    assert len(DATASETS.build(apis.load_config("plain_dgcnn_modelnet40").test_dataloader.dataset))


@pytest.mark.parametrize("name", RELEASES)
def test_each_benchmark_imports_to_its_default_folder(name):
    root, count, _ = apis.fetch(name, packed(name))
    assert count == 3
    if RELEASES[name].is_suite:
        assert root == Path("data", name) and len(list(root.iterdir())) == 36
    else:
        cfg = apis.load_config(f"plain_pointnext_{name}")
        assert root == Path(cfg.test_dataloader.dataset.data_root)
        assert len(DATASETS.build(cfg.test_dataloader.dataset)) == 3


@pytest.mark.parametrize("kind", ["gztar", "folder", "url"])
def test_any_kind_of_source_gives_the_same_files_and_is_left_alone(kind, server):
    archive = packed("modelnet40", "gztar" if kind == "gztar" else "zip", inside="")
    source = {"gztar": archive, "folder": "unpacked", "url": f"{server}/a.zip"}[kind]
    root = apis.fetch("modelnet40", source, "elsewhere").root
    ours, theirs = ({p.name: p.read_bytes() for p in f.iterdir()} for f in (root, Path("unpacked")))
    assert ours == theirs and len(ours) == 2 and archive.exists()


@pytest.mark.parametrize(
    ("page", "cause"),
    [
        ("gone.zip", "404"),
        ("cut.zip", "ended after 2 of 1,000"),
        ("", "web page"),
        ("a.zip", "MD5"),
    ],
)
def test_a_dead_link_gives_the_manual_steps(server, monkeypatch, capsys, page, cause):
    packed("modelnet40")
    link(monkeypatch, f"{server}/{page}", "0" * 32)
    line = refusal(capsys, "fetch", "modelnet40")
    assert cause in line and line.endswith("adaptpoint fetch modelnet40 --from FILE")
    assert not any(Path("data").iterdir())


def test_a_benchmark_with_no_link_gives_them_too(capsys):
    assert "pointcloud-c.github.io" in refusal(capsys, "fetch", "ModelNet-C")


def test_a_faulty_archive_is_named_and_leaves_nothing(capsys):
    archive = packed("modelnet_c")
    Path("cut.zip").write_bytes(archive.read_bytes()[:5000])
    Path("unpacked/some/folder/jitter_2.h5").write_bytes(b"junk")
    write_release("shapenet_c", Path("other"), 2874)
    for name, source, message in (
        ("modelnet_c", "cut.zip", "cut.zip: is truncated"),
        ("modelnet_c", "unpacked", "unpacked/jitter_2.h5: "),
        ("modelnet_c", "other", "other: has ShapeNetPart's 2,874 clouds"),
        ("modelnet_c", "none.zip", "none.zip: no such file"),
        ("modelnet40", "a.zip", "a.zip: holds no ply_data_test0.h5"),
    ):
        assert message in refusal(capsys, "fetch", name, "--from", source)
        assert not any(Path("data").iterdir())


def test_a_tar_with_a_flipped_bit_or_cut_in_a_header_is_refused(capsys):
    content = bytearray(packed("modelnet40", "tar").read_bytes())
    with tarfile.open("a.tar") as archive:
        last = archive.getmembers()[-1]
    Path("cut.tar").write_bytes(content[: last.offset + 100])
    flipped = bytearray(gzip.compress(content, 0))  # stored, so only the checksum can tell
    flipped[last.offset_data + last.size // 2] ^= 1
    Path("flipped.tar.gz").write_bytes(flipped)
    for source in ("cut.tar", "flipped.tar.gz"):
        line = refusal(capsys, "fetch", "modelnet40", "--from", source)
        assert f"{source}: is truncated or damaged" in line and not any(Path("data").iterdir())


def test_scanobjectnns_main_split_is_taken_alone_but_no_other_split(capsys):
    folder = write_scanobjectnn(Path("main_split_nobg"), 3)
    assert "holds no main_split/" in refusal(capsys, "fetch", "scanobjectnn", "--from", folder)
    root, count, _ = apis.fetch("scanobjectnn", folder.rename("main_split"))
    assert root == Path("data/h5_files/main_split") and count == len(list(root.iterdir())) + 1


def test_a_terminated_fetch_leaves_nothing(monkeypatch):
    def terminated(*_):
        signal.getsignal(signal.SIGTERM)(signal.SIGTERM, None)

    monkeypatch.setattr(archives, "check_space", terminated)
    with pytest.raises(SystemExit, match="143"):
        apis.fetch("modelnet40", packed("modelnet40"))
    assert not any(Path("data").iterdir()) and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL


def test_of_several_suites_the_named_one_is_taken(capsys):
    write_release("modelnet_c", Path("both/ModelNet-C"), 4)
    write_release("shapenet_c", Path("both/shapenet_c"), 5)
    assert apis.fetch("modelnet_c", "both").test_clouds == 4
    assert "several fitting" in refusal(capsys, "fetch", "scanobjectnn_c", "--from", "both")


def test_a_folder_that_is_there_is_never_changed(capsys):
    kept = Path("data/modelnet_c/notes.txt")
    kept.parent.mkdir(parents=True)
    kept.write_text("mine")
    assert "is not empty" in refusal(capsys, "fetch", "modelnet_c", "--from", packed("modelnet_c"))
    assert "lacks 36" in refusal(capsys, "fetch", "modelnet_c")
    assert list(kept.parent.iterdir()) == [kept]


def test_nothing_in_an_archive_reaches_outside_its_folder(capsys):
    with zipfile.ZipFile(packed("modelnet40", inside=""), "a") as archive:
        archive.writestr("../../escaped", "")
    assert "outside the archive" in refusal(capsys, "fetch", "modelnet40", "--from", "a.zip")
    Path("unpacked/link").symlink_to("../..")
    with tarfile.open("a.tar", "w") as archive:
        archive.add("unpacked")
    assert len(list(apis.fetch("modelnet40", "a.tar").root.iterdir())) == 2
