"""Headers that claim more than their files hold, and the like."""

import struct

import h5py
import laspy
import numpy as np
import pytest

from adaptpoint.errors import InputError
from adaptpoint.io.hdf5 import read_clouds
from adaptpoint.io.scans import read_scan
from scan_forms import WRITERS, XYZ, table


def las_bytes(path, point_format=3):
    """A file's bytes, and where its points start."""
    scan = laspy.LasData(laspy.LasHeader(point_format=point_format))
    scan.header.scales = [0.125] * 3
    scan.xyz = XYZ
    scan.write(path)
    content = bytearray(path.read_bytes())
    return content, struct.unpack_from("<I", content, 96)[0]


def assert_refused(path, content, message):
    path.write_bytes(content)
    with pytest.raises(InputError, match=f"{path.name}: .*{message}"):
        read_scan(path)


@pytest.mark.parametrize(
    ("position", "message"),
    [(100, "claims 4,000,000,000 records"), (243, "extended records"), (247, "over the limit")],
)
def test_a_las_header_with_a_huge_count(tmp_path, position, message):
    content, _ = las_bytes(tmp_path / "a.las", 6)
    struct.pack_into("<I", content, position, 4 * 10**9)
    assert_refused(tmp_path / "a.las", content, message)


@pytest.mark.parametrize("point_format", [3, 7])
def test_a_laz_with_a_flipped_bit_in_its_chunk_count(tmp_path, point_format):
    content, start = las_bytes(tmp_path / "a.laz", point_format)
    assert np.array_equal(read_scan(tmp_path / "a.laz").xyz, XYZ)
    (table_start,) = struct.unpack_from("<q", content, start)
    content[table_start + 7] ^= 0x80
    assert_refused(tmp_path / "a.laz", content, "table of compressed chunks")


def test_a_laz_of_the_earliest_kind_has_no_chunks(tmp_path):
    content, start = las_bytes(tmp_path / "a.laz")
    (table_start,) = struct.unpack_from("<q", content, start)
    struct.pack_into("<H", content, content.index(b"laszip encoded") + 52, 1)
    (tmp_path / "a.laz").write_bytes(content[:start] + content[start + 8 : table_start])
    assert np.array_equal(read_scan(tmp_path / "a.laz").xyz, XYZ)


def test_a_geographic_system_is_believed_only_of_a_scan_that_could_be_in_degrees(tmp_path):
    header = laspy.LasHeader(point_format=6)
    header.scales = [2**-20] * 3
    scan = laspy.LasData(header)
    scan.vlrs.append(laspy.vlrs.known.WktCoordinateSystemVlr('GEOGCS["WGS 84"]'))
    scan.xyz = XYZ / 8
    scan.write(tmp_path / "metres.las")
    assert np.array_equal(read_scan(tmp_path / "metres.las").xyz, XYZ / 8)
    scan.xyz = XYZ / 10**5 + [8, 47, 0]  # flat, so that its shape does not tell
    scan.write(tmp_path / "degrees.las")
    with pytest.raises(InputError, match="degrees of longitude"):
        read_scan(tmp_path / "degrees.las")


def test_a_panic_in_the_decompressor_is_the_files_fault(tmp_path, monkeypatch):
    def panic(*_, **__):
        raise type("PanicException", (BaseException,), {})("mid > len")

    content, _ = las_bytes(tmp_path / "a.laz")
    monkeypatch.setattr(laspy, "read", panic)
    assert_refused(tmp_path / "a.laz", content, "damaged")


@pytest.mark.parametrize("encoding", ["ascii", "binary", "binary_compressed"])
def test_a_pcd_with_a_huge_count(tmp_path, encoding):
    header = "FIELDS x y z w\nSIZE 4 4 4 4\nTYPE F F F F\nCOUNT 1 1 1 100000000\nPOINTS 60\n"
    content = f"{header}DATA {encoding}\n".encode() + table("{x} {y} {z} 1")
    assert_refused(tmp_path / "a.pcd", content, "truncated|header declares")


@pytest.mark.parametrize("name", ["a.ply", "text.ply"])
def test_a_ply_with_more_rows_than_it_declares(tmp_path, name):
    WRITERS[name](tmp_path / name)
    content = (tmp_path / name).read_bytes().replace(b"vertex 60", b"vertex 6")
    assert_refused(tmp_path / name, content, "more than its header declares")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.obj", b"v 0 0 0\nv 1 oops 0\nv 0 1 0\nf 1 2 3\n", "vertex 2 is not 3 numbers"),
        ("a.obj", b"v 0 0 0\nv 1 0 0\nv 0 1 0\nf 0 1 2\n", "not among its 3"),
        ("a.obj", b"v 0 0 0\nv 1 0 0\nv 0 1 0\nf -4 -2 -1\n", "not among its 3"),
        ("a.off", b"OFF 3 1 0\n0 0 0\n1 0 0\n0 1 0\n3 0 1", "face 1 lacks corners"),
        ("a.stl", b"solid a\nfacet\nvertex 0 0 0\nvertex 1 0 0\nendfacet\n", "truncated"),
    ],
)
def test_a_faulty_mesh(tmp_path, name, content, message):
    assert_refused(tmp_path / name, content, message)


@pytest.mark.parametrize("chunks", [None, True])
def test_an_hdf5_file_that_claims_clouds_it_does_not_hold(tmp_path, chunks):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("data", (10**7, 2048, 3), "f4", chunks=chunks)
        file.create_dataset("label", (10**7,), "i8", chunks=chunks)
    with pytest.raises(InputError, match=r"a\.h5: .*'data' claims the shape \(10000000"):
        read_clouds(tmp_path / "a.h5", 40)
