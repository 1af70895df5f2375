"""Where each benchmark is published, and how to know its files. It imports nothing heavy."""

from typing import NamedTuple

_STANFORD = "https://shapenet.cs.stanford.edu/media/"
_POINTCLOUD_C = "https://pointcloud-c.github.io/download.html"


class Release(NamedTuple):
    dataset: str  # the last word of the configs that read it
    folder: str  # where the configs look, under data/
    landmarks: tuple[str, ...]  # paths from the top of that folder, one for each known layout
    test_clouds: int
    by_hand: str  # what to download, and from where
    url: str | None = None  # None if it is behind a form or a browser
    md5: str | None = None  # of the file at `url`
    inner: str = ""  # the part of `folder` that --data-root names

    @property
    def is_suite(self) -> bool:
        return self.landmarks == ("clean.h5",)


RELEASES = {
    "modelnet40": Release(
        "modelnet40",
        "modelnet40_ply_hdf5_2048",
        ("ply_data_test0.h5", "modelnet40_test.txt"),
        2468,
        f"modelnet40_ply_hdf5_2048.zip from {_STANFORD} or a mirror",
        f"{_STANFORD}modelnet40_ply_hdf5_2048.zip",
        "c9ab8e6dfb16f67afdab25e155c79e59",
    ),
    "scanobjectnn": Release(
        "scanobjectnn",
        "h5_files",
        ("main_split/test_objectdataset_augmentedrot_scale75.h5",),
        2882,
        "the h5_files archive from https://hkust-vgd.github.io/scanobjectnn/",
        inner="main_split",
    ),
    "shapenetpart": Release(
        "shapenetpart",
        "shapenet_part_seg_hdf5_data",
        ("ply_data_test0.h5", "train_test_split/shuffled_test_file_list.json"),
        2874,
        f"shapenet_part_seg_hdf5_data.zip from {_STANFORD} or a mirror",
        f"{_STANFORD}shapenet_part_seg_hdf5_data.zip",
    ),
    "modelnet_c": Release(
        "modelnet40", "modelnet_c", ("clean.h5",), 2468, f"ModelNet-C from {_POINTCLOUD_C}"
    ),
    "scanobjectnn_c": Release(
        "scanobjectnn",
        "scanobjectnn_c",
        ("clean.h5",),
        2882,
        "ScanObjectNN-C from "
        "https://drive.google.com/drive/folders/1CD_jOlXUqx_out7xoph_Ymz7EaHgElLW",
    ),
    "shapenet_c": Release(
        "shapenetpart", "shapenet_c", ("clean.h5",), 2874, f"ShapeNet-C from {_POINTCLOUD_C}"
    ),
}
