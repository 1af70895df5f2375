"""One scan, in every format and in the ways that people save text."""

import laspy
import numpy as np
import trimesh
from pypcd4 import Encoding, PointCloud

XYZ = np.random.default_rng(0).integers(-4000, 4000, (60, 3)) / 8  # exact in every format


def table(row="{x} {y} {z}", head="", end="\n", decimal="."):
    cells = (
        {
            axis: f"{value:.3f}".replace(".", decimal)
            for axis, value in zip("xyz", point, strict=True)
        }
        for point in XYZ
    )
    return (
        head + "".join(row.format(n=n, **row_cells) + end for n, row_cells in enumerate(cells))
    ).encode()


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
    "survey letters.csv": table("{n},{y},{x},{z},TREE", "P,N,E,Z,D\n"),
    "units row.csv": table("{n},{x},{y},{z}", "time,pos_x,pos_y,pos_z\ns,m,m,m\n"),
    "labelled comment.txt": table("{z} {y} {x}", "# columns: z y x\n"),
    "three words.txt": table(head="# my point cloud\n"),
    "three-word title.txt": table(head="Scan of car\n"),
    "origin.txt": table(head="Origin 10 20 30\n"),
    "matlab.txt": table(head="% made in 2024\n"),
    "blank first column.csv": table(",{x},{y},{z}"),
    "aligned with tabs.txt": table("\t{x}\t\t{y}\t\t{z}"),
    "note with a comma.tsv": table("{x}\t{y}\t{z}\trooms 1,2"),
    "row names.txt": table("{n} {x} {y} {z}", "x y z\n"),
    "latin-1 names.csv": b"x,y,z,H\xf6he\n# M\xfcller\n"
    + table("{x},{y},{z},S").replace(b"S", b"\xdf"),
    "joined.csv": table("{x},{y},{z}", "x,y,z\n") + b"x,y,z\n",
    "some notes.txt": table().replace(b"\n", b" by the gate\n", 3),
    "total.csv": table("{n},{x},{y},{z}", "id,x,y,z\n") + b"Total,90,80,70\n\n",
    "two-line note.csv": table("{x},{y},{z},pipe").replace(b"pipe", b'"old\npipe"', 2),
    "stray quote.csv": table("{x},{y},{z},pipe").replace(b"pipe", b'"pipe', 1),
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
