"""Built-in shapes with their parts, as the files that a user would have."""

import laspy
import numpy as np

from adaptpoint.datasets import SyntheticShapes

CODES = np.array([5, 2, 9])  # of a chair's seat, back and legs
WORDS = np.array(["seat", "back rest", "leg"])


def labelled_shapes(count, points=150, kind="chair", seed=0):
    """Pairs of z-up positions in millimetre steps, and parts from 0."""
    clouds = SyntheticShapes("test", count, points, seed, classes=[kind]).clouds
    xyz = clouds["points"][..., [0, 2, 1]].double().numpy().round(3)
    return list(zip(xyz, clouds["part"].numpy(), strict=True))


def write_scan(path, xyz, labels=None, field="label"):
    """In the format of the path's extension. A LAS file has its labels as the classification."""
    path.parent.mkdir(parents=True, exist_ok=True)
    fields = {} if labels is None else {field: np.asarray(labels)}
    if path.suffix == ".npz":
        np.savez(path, points=xyz, **fields)
        return path
    rows = [list(map(str, row)) for row in zip(*xyz.T, *fields.values(), strict=True)]
    names, spaced = ["x", "y", "z", *fields], [" ".join(row) for row in rows]
    if path.suffix == ".csv":
        path.write_text("\n".join(map(",".join, [names, *rows])) + "\n")
    elif path.suffix == ".xyz":
        path.write_text("\n".join(spaced) + "\n")
    elif path.suffix == ".ply":
        header = ["ply", "format ascii 1.0", f"element vertex {len(rows)}"]
        header += [f"property float {name}" for name in names]
        path.write_text("\n".join([*header, "end_header", *spaced, ""]))
    elif path.suffix == ".pcd":
        header = [f"FIELDS {' '.join(names)}", f"POINTS {len(rows)}", "DATA ascii"]
        path.write_text("\n".join([*header, *spaced, ""]))
    else:
        header = laspy.LasHeader(point_format=6)
        header.scales, header.offsets = [0.001] * 3, [5e5, 4e6, 0]
        scan = laspy.LasData(header)
        scan.x, scan.y, scan.z = (xyz + header.offsets).T
        scan.intensity = np.arange(len(xyz))
        if labels is not None:
            scan.classification = labels
        scan.write(path)
    return path


def write_chairs(root, pattern="{n}.las", count=4, labels=CODES, **options):
    for n, (xyz, parts) in enumerate(labelled_shapes(count, **options)):
        write_scan(root / pattern.format(n=n), xyz, labels[parts])
    return root
