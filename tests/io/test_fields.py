"""One scan with intensity, colour, normals and a class, read from every format and labelled."""

import laspy
import numpy as np
import pytest
import trimesh
from pypcd4 import Encoding, PointCloud

from adaptpoint.errors import InputError
from adaptpoint.io.labelled import write_labelled
from adaptpoint.io.scans import read_scan
from scan_forms import WRITERS, XYZ, table

RNG = np.random.default_rng(1)
INTENSITY, KIND, RGB = (
    RNG.integers(999, size=60),
    RNG.integers(9, size=60),
    RNG.integers(256, size=(60, 3)),
)
NORMALS = XYZ / np.linalg.norm(XYZ, axis=1, keepdims=True)
ROWS = np.column_stack([XYZ, INTENSITY, KIND, RGB, 2 * NORMALS])
NAMES = ["x", "y", "z", "intensity", "kind", "red", "green", "blue", "nx", "ny", "nz"]
LABELS = np.arange(60) % 7 - 1


def write_ply(path, encoding):
    types = ["double"] * 3 + ["ushort"] + ["uchar"] * 4 + ["float"] * 3
    lines = ["ply", f"format {encoding} 1.0", "element vertex 60"]
    lines += [f"property {kind} {name}" for kind, name in zip(types, NAMES, strict=True)]
    lines += ["element camera 1", "property uchar zoom", "end_header", ""]
    with path.open("wb") as file:
        file.write("\n".join(lines).replace("intensity", "scalar_Intensity").encode())
        if encoding == "ascii":
            np.savetxt(file, ROWS, "%.9g", footer="7", comments="")
            return
        order = ">" if "big" in encoding else "<"
        codes = [order + code for code in "dddHBBBBfff"]
        file.write(np.rec.fromarrays(ROWS.T, formats=codes).tobytes() + b"\7")


def write_pcd(path, encoding):
    packed = (RGB @ [65536, 256, 1]).astype(np.uint32)
    rgb = packed if encoding == Encoding.ASCII else packed.view(np.float32)
    columns = [*XYZ.T, np.float32(INTENSITY), np.uint8(KIND), rgb, *np.float32(NORMALS.T)]
    names = [*NAMES[:5], "rgb", "normal_x", "normal_y", "normal_z"]
    PointCloud.from_points(columns, names, [c.dtype for c in columns]).save(path, encoding)


def write_las(path):
    header = laspy.LasHeader(point_format=3)
    header.scales = [0.125] * 3
    header.add_extra_dims([laspy.ExtraBytesParams(name, "f4") for name in ("kind", *NAMES[8:])])
    scan = laspy.LasData(header)
    scan.xyz, scan.intensity, scan.kind = XYZ, INTENSITY, KIND
    (scan.red, scan.green, scan.blue), (scan.nx, scan.ny, scan.nz) = RGB.T * 257, NORMALS.T
    scan.write(path)


FULL = {
    "text.ply": lambda path: write_ply(path, "ascii"),
    "little.ply": lambda path: write_ply(path, "binary_little_endian"),
    "big.ply": lambda path: write_ply(path, "binary_big_endian"),
    "text.pcd": lambda path: write_pcd(path, Encoding.ASCII),
    "binary.pcd": lambda path: write_pcd(path, Encoding.BINARY),
    "packed.pcd": lambda path: write_pcd(path, Encoding.BINARY_COMPRESSED),
    "a.las": write_las,
    "a.laz": write_las,
    "a.csv": lambda path: np.savetxt(path, ROWS, "%.9g", ";", header=";".join(NAMES).upper()),
    "a.txt": lambda path: np.savetxt(path, ROWS, header=" ".join(NAMES), comments="//"),
    "a.npz": lambda path: np.savez_compressed(
        path, points=XYZ, intensity=INTENSITY, kind=KIND, colors=RGB / 255, normals=NORMALS
    ),
}
UNNAMED = {
    "a.npy": lambda path: np.save(path, ROWS),
    "a.bin": lambda path: np.float32(ROWS).tofile(path),
    "a.xyz": lambda path: np.savetxt(path, ROWS),
}


def assert_whole(path, columns=None, kind=KIND):
    xyz, _, fields, _ = read_scan(path, columns, ("intensity", "color", "normals", "kind"))
    assert np.array_equal(xyz, XYZ) and np.array_equal(fields["kind"], kind)
    for name, wanted in {"intensity": INTENSITY, "color": RGB / 255, "normals": NORMALS}.items():
        assert fields[name].dtype == np.float32
        np.testing.assert_allclose(fields[name], wanted, atol=1e-6)


@pytest.mark.parametrize("name", FULL)
def test_fields_read_alike_from_every_format(tmp_path, name):
    FULL[name](tmp_path / name)
    assert_whole(tmp_path / name)


@pytest.mark.parametrize("name", UNNAMED)
def test_columns_name_the_fields_of_a_file_without_a_header(tmp_path, name):
    UNNAMED[name](tmp_path / name)
    assert_whole(tmp_path / name, NAMES)


@pytest.mark.parametrize("field", ["intensity", "color", "normals", "part"])
@pytest.mark.parametrize("name", ["a.npy", "a.las", "a.pcd", "a.obj"])
def test_a_missing_field_is_named(tmp_path, name, field):
    WRITERS[name](tmp_path / name)
    with pytest.raises(InputError, match=f"{name}: has no (field '{field}'|.*every value is 0)"):
        read_scan(tmp_path / name, fields=[field])


def test_fields_may_be_text_and_lose_the_dropped_rows(tmp_path):
    (tmp_path / "a.csv").write_text("x,y,z,Part\n1,2,3,trunk\nnan,0,0,sky\n4,5,6, crown\n")
    assert read_scan(tmp_path / "a.csv", fields=["part"]).fields["part"].tolist() == [
        "trunk",
        "crown",
    ]


def test_a_colour_written_as_a_float_is_its_bits(tmp_path):
    header = "FIELDS x y z rgb\nTYPE F F F U\nWIDTH 60\nDATA ascii\n"
    (tmp_path / "a.pcd").write_bytes(table("{x} {y} {z} 4808000.0", header))
    color = read_scan(tmp_path / "a.pcd", fields=["color"]).fields["color"]
    np.testing.assert_allclose(color[0] * 255, [0x92, 0xBA, 0x80], atol=1e-4)


@pytest.mark.parametrize("suffix", ["ply", "obj"])
def test_a_mesh_has_outward_normals_and_its_vertices_colours(tmp_path, suffix):
    box = trimesh.creation.box((2, 2, 2))
    box.visual.vertex_colors = np.uint8(255 * (box.vertices > 0))
    box.export(tmp_path / f"a.{suffix}")
    xyz, _, fields, _ = read_scan(tmp_path / f"a.{suffix}", fields=["normals", "color"])
    np.testing.assert_allclose((xyz * fields["normals"]).sum(1), 1, atol=1e-6)
    assert np.array_equal(fields["color"], xyz > 0)


@pytest.mark.parametrize("name", FULL)
def test_labels_are_added_or_replace_a_field_and_all_else_stays(tmp_path, name):
    source, added, replaced = (tmp_path / f"{stage} {name}" for stage in "abc")
    FULL[name](source)
    content = source.read_bytes()
    write_labelled(source, added, LABELS)
    write_labelled(added, replaced, LABELS + 1, "kind")
    assert_whole(added)
    assert_whole(replaced, kind=LABELS + 1)
    assert np.array_equal(read_scan(replaced, fields=["label"]).fields["label"], LABELS)
    assert source.read_bytes() == content
    if name.endswith("pcd"):
        assert np.array_equal(PointCloud.from_path(replaced).pc_data["label"], LABELS)
    if name.endswith("ply"):
        stored = trimesh.load(replaced).metadata["_ply_raw"]
        assert np.array_equal(stored["vertex"]["data"]["label"].ravel(), LABELS)
        assert stored["camera"]["data"]["zoom"] == 7


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (
            b'\xef\xbb\xbfM\xfcller\r\nx;y;z;note\r\n1,50;2;3;"a;b"\r\n\r\n4;5;nan\r\n',
            b'\xef\xbb\xbfM\xfcller\r\nx;y;z;note;label\r\n1,50;2;3;"a;b";8\r\n\r\n4;5;nan;;9\r\n',
        ),
        (b'"x" "y" "z"\n"a" 1 2 3\n"b" 4 5 6', b'"x" "y" "z" label\n"a" 1 2 3 8\n"b" 4 5 6 9\n'),
        (b"1 2 3\n# end of row\n4 5 6\n", b"1 2 3 8\n# end of row\n4 5 6 9\n"),
        (b"Label,x,y,z\ntree,1,2,3\n,4,5,6\n", b"Label,x,y,z\n8,1,2,3\n9,4,5,6\n"),
    ],
)
def test_labelled_text_keeps_its_spelling(tmp_path, before, after):
    (tmp_path / "a.txt").write_bytes(before)
    write_labelled(tmp_path / "a.txt", tmp_path / "b.txt", [8, 9])
    assert (tmp_path / "b.txt").read_bytes() == after


def test_a_las_classification_takes_labels_that_fit(tmp_path):
    write_las(tmp_path / "a.las")
    write_labelled(tmp_path / "a.las", tmp_path / "b.laz", LABELS + 1, "Classification")
    written = laspy.read(tmp_path / "b.laz")
    assert written.header.are_points_compressed and np.array_equal(
        written.classification, LABELS + 1
    )
    with pytest.raises(InputError, match="cannot hold labels from 30 to 36"):
        write_labelled(tmp_path / "a.las", tmp_path / "c.las", LABELS + 31, "classification")


@pytest.mark.parametrize(
    ("source", "target", "labels", "message"),
    [
        ("a.ply", "a.ply", LABELS, "never written over"),
        ("a.ply", "link.ply", LABELS, "never written over"),
        ("a.ply", "b.pcd", LABELS, "must end in .ply"),
        ("a.ply", "b.ply", LABELS[1:], "60 points, but 59 labels"),
        ("a.ply", "b.ply", LABELS / 2, "whole number"),
        ("a.obj", "b.obj", LABELS, "cannot take labels"),
    ],
)
def test_labelling_refuses_and_writes_nothing(tmp_path, source, target, labels, message):
    WRITERS[source](tmp_path / source)
    (tmp_path / "link.ply").symlink_to(source)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(InputError, match=message):
        write_labelled(tmp_path / source, tmp_path / target, labels)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
