import laspy
import numpy as np
import pytest
import torch
import trimesh
from pypcd4 import Encoding, PointCloud
from torch.testing import assert_close

from adaptpoint.errors import InputError
from adaptpoint.geometry.scans import sample_scan
from adaptpoint.io.scans import read_scan

XYZ = np.random.default_rng(0).integers(-4000, 4000, (60, 3)) / 8  # exact in every format


def table(row="{x} {y} {z}", head="", end="\n", decimal="."):
    cells = (
        {
            axis: f"{value:.3f}".replace(".", decimal)
            for axis, value in zip("xyz", point, strict=True)
        }
        for point in XYZ
    )
    return (head + "".join(row.format(n=n, **own) + end for n, own in enumerate(cells))).encode()


TEXTS = {
    "plain.xyz": table(),
    "CRLF AND BOM.TXT": table(head="\ufeff", end="\r\n"),
    "old mac.txt": table(end="\r"),
    "commas.csv": table("{x},{y},{z}"),
    "spaced commas.csv": table("{x}, {y}, {z}"),
    "decimal commas.csv": table("{x};{y};{z}", "X;Y;Z\n", decimal=","),
    "decimal commas and tabs.txt": table("{x}\t{y}\t{z}", decimal=","),
    "decimal commas and spaces.txt": table(decimal=","),
    "quoted.csv": table('"{x}","{y}","{z}"', '"x","y","z"\n', decimal=","),
    "count.pts": table("  {x}   {y}   {z} 7 255 0 0", "60\n"),
    "title.txt": table(head="Scan 3 of 12, 2024\n\n# exported\n", end="\n\n"),
    "blank cells.csv": table("{x},{y},{z},,", end="\n,,,,\n"),
    "named columns.csv": table(
        "p{n},{z},{n},{x},{y},wall", "Name,Z (m),Intensity,X (m),Y (m),Class\n"
    ),
    "index column.csv": table("{n},{x},{y},{z}", ",x,y,z\n"),
    "pandas.csv": table("{x},{y},{z}", "0,1,2\n"),
    "cloudcompare.txt": table("{y} {x} {z}", "//Y X Z\n60\n"),
    "survey.csv": table("{n},{y},{x},{z}", "Point,Northing,Easting,Elevation\n"),
}


def write_las(path):
    header = laspy.LasHeader(point_format=0)
    header.scales = [0.125] * 3
    scan = laspy.LasData(header)
    scan.xyz = XYZ
    scan.write(path)


WRITERS = {
    "a.npy": lambda path: np.save(path, np.hstack([XYZ, XYZ])),
    "a.npz": lambda path: np.savez(path, colors=XYZ * 0, points=XYZ),
    "a.las": write_las,
    "a.laz": write_las,
    "a.ply": lambda path: trimesh.PointCloud(XYZ).export(path),
    "text.ply": lambda path: trimesh.PointCloud(XYZ).export(path, encoding="ascii"),
    "a.obj": lambda path: path.write_bytes(table("v {x} {y} {z}")),
    "a.pcd": lambda path: PointCloud.from_xyz_points(np.vstack([XYZ, [np.nan] * 3])).save(
        path, Encoding.BINARY
    ),
    "text.pcd": lambda path: PointCloud.from_xyz_points(XYZ).save(path, Encoding.ASCII),
    "a.bin": lambda path: np.float32([60, *np.pad(XYZ, ((0, 0), (0, 8))).ravel()]).tofile(path),
}


@pytest.mark.parametrize("name", TEXTS)
def test_text_as_people_save_it(tmp_path, name):
    (tmp_path / name).write_bytes(TEXTS[name])
    assert np.array_equal(read_scan(tmp_path / name), XYZ)


@pytest.mark.parametrize("name", WRITERS)
def test_each_format_reads_whole_and_is_refused_when_cut_short(tmp_path, name):
    path = tmp_path / name
    WRITERS[name](path)
    assert np.array_equal(read_scan(path), XYZ)
    if name != "a.obj":  # which declares no count
        path.write_bytes(path.read_bytes()[:-120])
        with pytest.raises(InputError, match=name):
            read_scan(path)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"1 2\n3 4\n", "no row of 3"),
        (b"1 2 3\n\n4 nan 6\n", "line 3 has a coordinate"),
        (b"x,y,z\n1,,3\n4,5,6\n7,8,9\n", "line 2 has a coordinate"),
        (b"1 oops 3\n4 5 6\n7 8 9\n", "line 1 has a coordinate"),
        (b"1,2,3\n#DIV/0!,5,6\n7,8,9\n", "line 2 has a coordinate"),
        (b"1 2 3\n4 5\n", "line 2 has 2 values"),
        (b"1,234.5;2;3\n4;5;6\n", "both '.' and ','"),
        (b"x,y,z\n1,5,2,5,3,5\n4,5,5,5,6,5\n", "header has 3 columns, but its rows have 6"),
        (b"x y depth\n1 2 3\n4 5 6\n", "some of the columns"),
        (b"1 5 5 5\n2 6 5 5\n3 1 1 1\n4 0 1 2\n", "first column counts the rows"),
        (b"1 2 3\n1 2 3\n", "one position"),
        ("1 2 3".encode("utf-16"), "not UTF-8"),
    ],
)
def test_faulty_text_is_named_with_its_cause(tmp_path, content, message):
    (tmp_path / "a.txt").write_bytes(content)
    with pytest.raises(InputError, match=rf"a\.txt: .*{message}"):
        read_scan(tmp_path / "a.txt")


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
    first, *others = map(read_scan, tmp_path.iterdir())
    assert all(np.allclose(first, other) for other in others)
    assert np.isclose(np.abs(first), [0.5, 1, 4]).mean(0) == pytest.approx(
        np.array([16, 8, 2]) / 26, abs=0.02
    )


@pytest.mark.parametrize("size", [50, 3000])
def test_sampling_ignores_units_place_and_order_even_on_a_lattice(size):
    xyz = torch.randint(500, (1, size, 3)).double() / 100
    moved = (xyz[:, torch.randperm(size)] + 5e6) * 1000
    assert_close(sample_scan(moved, 128, "z").xyz, sample_scan(xyz, 128, "z").xyz)


def test_a_large_scans_stray_points_do_not_fill_its_sample():
    xyz = torch.rand(1, 100_000, 3)
    xyz[:, :200] *= 10
    assert (sample_scan(xyz, 128, "y").rows < 200).sum() < 8
