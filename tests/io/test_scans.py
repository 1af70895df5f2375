import re

import numpy as np
import pytest
import torch
import trimesh
from pypcd4 import PointCloud
from torch.testing import assert_close

from adaptpoint.errors import InputError
from adaptpoint.geometry.scans import sample_scan
from adaptpoint.io import limits
from adaptpoint.io.scans import checked_scan, read_scan, scan_files
from scan_forms import TEXTS, WRITERS, XYZ, table


@pytest.mark.parametrize("name", TEXTS)
def test_text_as_people_save_it(tmp_path, name):
    (tmp_path / name).write_bytes(TEXTS[name])
    assert np.array_equal(read_scan(tmp_path / name).xyz, XYZ)


@pytest.mark.parametrize("name", WRITERS)
def test_each_format_reads_whole_and_is_refused_when_cut_short(tmp_path, name):
    path = tmp_path / name
    WRITERS[name](path)
    assert np.array_equal(read_scan(path).xyz, XYZ)
    if name != "a.obj":  # which declares no count
        path.write_bytes(path.read_bytes()[:-120])
        with pytest.raises(InputError, match=name):
            read_scan(path)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"1 2\n3 4\n", "no row of 3"),
        (b"1 2 3\n\nnan nan nan\n4 ? 6\n", "line 4 has a coordinate"),
        (b"nan nan nan\n1 2 inf\n", "every point has NaN"),
        (b"x,y,z\n1,,3\n4,5,6\n7,8,9\n", "line 2 has a coordinate"),
        (b"1 oops 3\n4 5 6\n7 8 9\n", "line 1 has a coordinate"),
        (b"1,2,3\n#DIV/0!,5,6\n7,8,9\n", "line 2 has a coordinate"),
        (b"1 2 3\n4 5\n", "line 2 has 2 values"),
        (b"1,234.5;2;3\n4;5;6\n", "both '.' and ','"),
        (b"x,y,z\n1,5,2,5,3,5\n4,5,5,5,6,5\n", "header has 3 columns, but its rows have 6"),
        (b"x y depth\n1 2 3\n4 5 6\n", "some of the columns"),
        (b"1 5 5 5\n2 6 5 5\n3 1 1 1\n4 0 1 2\n", "first column counts the rows"),
        (b"time,a,b,c\n9,1,2,3\n9,4,5,6\n", "names no x, y and z: 'time', 'a'.*--columns"),
        (b"V1;V2;V3\n1;2;3\n4;5;6\n", "names no x, y and z"),
        (b"Time of flight,a,b,c\n9,1,2,3\n9,4,5,6\n", "names no x, y and z"),
        (b"# range azimuth tilt\n1 2 3\n4 5 6\n", "names no x, y and z"),
        (b"# stamp a b c\n9 1 2 3\n9 4 5 6\n", "names no x, y and z"),
        (b"Lat,Lon,Alt\n47,8,3\n48,9,6\n", "degrees of longitude"),
        (b"1,,3,9\n4,,6,9\n", "line 1 has a coordinate"),
        (b"P1 1 2 3\nP2 4 5 6\n", "line 1 has a coordinate.*--columns"),
        (b"1 2 3\n1 2 3\n", "one position"),
        ("1 2 3".encode("utf-16"), "not UTF-8"),
    ],
)
def test_faulty_text_is_named_with_its_cause(tmp_path, content, message):
    (tmp_path / "a.txt").write_bytes(content)
    with pytest.raises(InputError, match=rf"a\.txt: .*{message}"):
        read_scan(tmp_path / "a.txt")


GAPPY = np.insert(XYZ, [0, 7, 60], [[np.nan] * 3, [1, 2, np.nan], [np.inf] * 3], 0)
GAPPY_WRITERS = {
    "a.xyz": lambda path: np.savetxt(path, GAPPY),
    "a.csv": lambda path: np.savetxt(path, GAPPY, "%.3f,%.3f,%.3f,wall", header="x,y,z,class"),
    "windows.txt": lambda path: path.write_text(
        "".join(f"{x} {y} {z}\n" for x, y, z in GAPPY)
        .replace("nan", "-nan(ind)")
        .replace("inf", "1.#INF00")
    ),
    "a.npy": lambda path: np.save(path, GAPPY),
    "a.ply": lambda path: trimesh.PointCloud(GAPPY).export(path),
    "a.pcd": lambda path: PointCloud.from_xyz_points(GAPPY).save(path),
}


@pytest.mark.parametrize("name", GAPPY_WRITERS)
def test_missing_returns_are_dropped_and_counted(tmp_path, name):
    GAPPY_WRITERS[name](tmp_path / name)
    positions = read_scan(tmp_path / name)
    assert np.array_equal(positions.xyz, XYZ) and positions.dropped == 3
    assert np.flatnonzero(~positions.measured).tolist() == [0, 8, 62]


@pytest.mark.parametrize("name", ["plain.xyz", *WRITERS])
def test_a_scan_past_the_limit_is_refused(tmp_path, name, monkeypatch):
    WRITERS.get(name, lambda path: path.write_bytes(TEXTS[name]))(tmp_path / name)
    monkeypatch.setattr(limits, "MOST_POINTS", 61)
    read_scan(tmp_path / name)
    monkeypatch.setattr(limits, "MOST_POINTS", 59)
    with pytest.raises(InputError, match=rf"{name}: has 6\d .*limit of 59"):
        read_scan(tmp_path / name)


def test_the_limit_is_checked_before_parsing(tmp_path, monkeypatch):
    with (tmp_path / "sparse.xyz").open("wb") as file:
        file.truncate(3 * 2**30)
    for name in ("a.ply", "a.pcd"):
        WRITERS[name](path := tmp_path / name)
        path.write_bytes(re.sub(rb"(vertex|POINTS) 6\d", rb"\1 900000000", path.read_bytes()))
    for path in tmp_path.iterdir():
        with pytest.raises(InputError, match=rf"{path.name}: .* over the limit"):
            read_scan(path)
    np.savez_compressed(tmp_path / "a.npz", np.zeros((10_000, 3)))
    monkeypatch.setattr(limits, "MOST_BYTES", 10_000)
    with pytest.raises(InputError, match="over the limit"):
        read_scan(tmp_path / "a.npz")


@pytest.mark.parametrize("columns", ["c,B,a", "_,z,y,x", ["stamp", "Z", "Y", "X"]])
def test_columns_are_picked_by_name_or_listed_in_order(tmp_path, columns):
    (tmp_path / "a.csv").write_bytes(table("7,{z},{y},{x}", "stamp,a,b,c\n"))
    WRITERS["a.ply"](tmp_path / "a.ply")  # in the same folder, and naming its own axes
    for path in tmp_path.iterdir():
        assert np.array_equal(read_scan(path, columns).xyz, XYZ)


@pytest.mark.parametrize(
    ("name", "columns", "message"),
    [
        ("a.csv", "1,2,3", "--columns takes"),
        ("a.csv", "a,b", "--columns takes"),
        ("a.csv", "a,b,d", "but it has 'a', 'b', 'c'"),
        ("a.csv", "_,x,y,z", "has 3 columns, but --columns names 4"),
        ("a.npy", "a,b,c", "has no header"),
        ("a.bin", "7", "does not have the 7 float32 values"),
    ],
)
def test_columns_that_do_not_fit_are_refused(tmp_path, name, columns, message):
    (tmp_path / "a.csv").write_bytes(table("{x},{y},{z}", "a,b,c\n"))
    np.save(tmp_path / "a.npy", XYZ)
    np.float32(XYZ).tofile(tmp_path / "a.bin")
    with pytest.raises(InputError, match=message):
        read_scan(tmp_path / name, columns)


@pytest.mark.parametrize("axes", [[0, 1, 2], [1, 2, 0]])
def test_degrees_are_refused_but_a_thin_pole_is_not(axes):
    car = np.random.default_rng(0).random((200, 3)) * [4, 2, 1.5]
    in_degrees = car / [76_000, 111_000, 1] + [-122.3, 47.6, 30]
    with pytest.raises(InputError, match="degrees of longitude"):
        checked_scan(np.vstack([in_degrees, [0, 0, 0]])[:, axes], "an array")
    for pole in (car * [0.02, 0.02, 10] + [8, 47, 0], car * [1e-4, 1e-4, 1]):
        assert np.array_equal(checked_scan(pole[:, axes], "an array").xyz, pole[:, axes])


def test_an_array_is_read_by_its_shape(tmp_path):
    assert np.array_equal(checked_scan(XYZ.T, "an array").xyz, XYZ)
    across, down = np.meshgrid(np.arange(320.0), np.arange(4.0))
    organised = np.stack([across, down, np.sin(across / 50)], 2)
    np.save(tmp_path / "a.npy", organised)
    assert np.array_equal(read_scan(tmp_path / "a.npy").xyz, organised.reshape(-1, 3))
    for array, message in (
        (np.random.default_rng(0).random((4, 320, 3)), "4 separate clouds"),
        (np.ones((8, 8, 3), np.uint8), "colour image"),
        (np.vstack([XYZ.T, XYZ.T]), "transpose it"),
    ):
        np.save(tmp_path / "a.npy", array)
        with pytest.raises(InputError, match=message):
            read_scan(tmp_path / "a.npy")


def test_a_link_adds_neither_other_classes_nor_copies(tmp_path):
    for name in ("scans/car/a.xyz", "scans/tree/b.xyz", "elsewhere/c.xyz"):
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).touch()
    car = tmp_path / "scans/car"
    links = {"all": "..", "here": ".", "top": "../..", "more": "../../elsewhere", "same": "more"}
    for name, target in links.items():
        (car / name).symlink_to(target)
    assert list(scan_files(car)) == [car / "a.xyz", car / "more/c.xyz"]


def test_an_obj_may_mix_faces_and_name_textures_and_normals(tmp_path):
    vertices = "v 0 0 0\nv 1 0 0\nv 1 1 0\nv 0 1 0\nv 0 0 2\nvt 0 0\nvn 0 0 1\n"
    (tmp_path / "a.obj").write_text(vertices + "f 1/1/1 2/1/1 3/1/1 4/1/1\nf 1//1 2//1 \\\n 5//1\n")
    xyz = read_scan(tmp_path / "a.obj").xyz
    assert xyz.mean(0) == pytest.approx([5 / 12, 1 / 4, 1 / 3], abs=0.02)


def test_a_pickled_array_is_not_unpickled(tmp_path):
    np.save(tmp_path / "a.npy", np.array([{}], object))
    with pytest.raises(InputError, match="allow_pickle"):
        read_scan(tmp_path / "a.npy")


def test_meshes_are_sampled_by_area_alike_in_every_format(tmp_path):
    box = trimesh.creation.box((1, 2, 8))
    for suffix in ("off", "obj", "stl", "ply"):
        trimesh.Trimesh(
            box.vertices, np.random.default_rng(len(suffix) + ord(suffix[1])).permutation(box.faces)
        ).export(tmp_path / f"a.{suffix}")
    (tmp_path / "fused.off").write_text((tmp_path / "a.off").read_text().replace("OFF\n", "OFF"))
    first, *others = (read_scan(path).xyz for path in tmp_path.iterdir())
    assert all(np.allclose(first, other) for other in others)
    assert np.isclose(np.abs(first), [0.5, 1, 4]).mean(0) == pytest.approx(
        np.array([16, 8, 2]) / 26, abs=0.02
    )


@pytest.mark.parametrize("size", [50, 3000, 70_000])
def test_sampling_ignores_units_place_and_order_even_on_a_lattice(size):
    xyz = torch.randint(500, (1, size, 3)).double() / 100
    moved = (xyz[:, torch.randperm(size)] + 5e6) * 1000
    assert_close(sample_scan(moved, 128, "z").xyz, sample_scan(xyz, 128, "z").xyz)


def test_a_large_scans_stray_points_do_not_fill_its_sample():
    xyz = torch.rand(1, 100_000, 3)
    xyz[:, :200] *= 10
    assert (sample_scan(xyz, 128, "y").rows < 200).sum() < 8
