from pathlib import Path
from typing import Any

from ..batch import take_points
from ..errors import require
from ..io.files import PathLike, existing_folder
from ..io.hdf5 import read_clouds
from ..ops import farthest_point_sample
from ..registry import DATASETS
from .base import WHERE_TO_GET, CloudDataset, Clouds

_SUFFIXES = {
    "OBJ_BG": "",
    "OBJ_ONLY": "",  # the same file names, in a `_nobg` folder
    "PB_T25": "_augmented25_norot",
    "PB_T25_R": "_augmented25rot",
    "PB_T50_R": "_augmentedrot",
    "PB_T50_RS": "_augmentedrot_scale75",
}


@DATASETS.register_module()
class ScanObjectNN(CloudDataset):
    """Real indoor scans (Uy et al. 2019).

    Args:
        data_root: A folder such as `h5_files/main_split`.
        split: "train" or "test".
        num_points: Clouds with more are thinned once, by farthest-point sampling.
        variant: "PB_T50_RS", "PB_T50_R", "PB_T25_R", "PB_T25", "OBJ_BG" or "OBJ_ONLY".
        **options: Those of `CloudDataset`.
    """

    classes = (
        *("bag", "bin", "box", "cabinet", "chair", "desk", "display", "door"),
        *("shelf", "table", "bed", "pillow", "sink", "sofa", "toilet"),
    )
    unit_ball = False
    benchmark = "ScanObjectNN-C"
    is_published = True

    def __init__(
        self,
        data_root: PathLike,
        split: str,
        num_points: int,
        variant: str = "PB_T50_RS",
        **options: Any,
    ) -> None:
        require(
            variant in _SUFFIXES,
            f"unknown ScanObjectNN variant {variant!r}; choose from {', '.join(_SUFFIXES)}",
        )
        self.data_root, self.variant = Path(data_root), variant
        self.name = f"ScanObjectNN {variant}"
        super().__init__(split, num_points, **options)

    def load(self) -> Clouds:
        root = existing_folder(self.data_root, WHERE_TO_GET)
        if not _SUFFIXES[self.variant]:
            require(
                root.absolute().name.endswith("_nobg") == (self.variant == "OBJ_ONLY"),
                f"{root}: does not hold {self.variant}. OBJ_ONLY is in the folders whose names end "
                "in _nobg, and OBJ_BG in the others",
            )
        prefix = "training" if self.split == "train" else "test"
        path = root / f"{prefix}_objectdataset{_SUFFIXES[self.variant]}.h5"
        clouds = read_clouds(path, len(self.classes))
        if clouds["points"].shape[1] <= self.num_points:
            return clouds
        return take_points(clouds, farthest_point_sample(clouds["points"], self.num_points))
