import json
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ..batch import STRAY
from ..errors import InputError, require
from ..geometry.frames import normalize
from ..io.files import PathLike, existing_folder, read_text
from ..io.hdf5 import read_clouds
from ..io.text import TextTable, read_xyz
from ..registry import DATASETS
from .base import WHERE_TO_GET, CloudDataset, Clouds, concatenate, numbered_files

# Each category's synset and number of parts. Parts are numbered through all of them, in this order.
_CATEGORIES = {
    "airplane": ("02691156", 4),
    "bag": ("02773838", 2),
    "cap": ("02954340", 2),
    "car": ("02958343", 4),
    "chair": ("03001627", 4),
    "earphone": ("03261776", 3),
    "guitar": ("03467517", 3),
    "knife": ("03624134", 2),
    "lamp": ("03636649", 4),
    "laptop": ("03642806", 2),
    "motorbike": ("03790512", 6),
    "mug": ("03797390", 2),
    "pistol": ("03948459", 3),
    "rocket": ("04099429", 3),
    "skateboard": ("04225987", 3),
    "table": ("04379243", 3),
}
_SYNSETS = [synset for synset, _ in _CATEGORIES.values()]


@DATASETS.register_module()
class ShapeNetPart(CloudDataset):
    """Part-labelled shapes (Yi et al. 2016), from the HDF5 release or either text release.

    Args:
        data_root: The folder that holds a release's files.
        split: "train", which takes the train and val lists, or "test".
        num_points: A text shape is normalised, then brought to so many by a fixed random choice
            that repeats points only if it must.
        **options: Those of `CloudDataset`.
    """

    name = "ShapeNetPart"
    classes = tuple(_CATEGORIES)
    parts = {
        name: tuple(str(n + 1) for n in range(count)) for name, (_, count) in _CATEGORIES.items()
    }
    benchmark = "ShapeNet-C"
    is_published = True

    def __init__(
        self, data_root: PathLike, split: str, num_points: int = 2048, **options: Any
    ) -> None:
        self.data_root = Path(data_root)
        super().__init__(split, num_points, **options)

    def load(self) -> Clouds:
        root = existing_folder(self.data_root, WHERE_TO_GET)
        lists = ("train", "val") if self.split == "train" else ("test",)
        if (root / "train_test_split").is_dir():
            return concatenate([shape for name in lists for shape in self._text_shapes(name)])
        folder = root / "hdf5_data" if (root / "hdf5_data").is_dir() else root
        paths = [path for name in lists for path in numbered_files(folder, f"ply_data_{name}")]
        require(
            paths,
            f"{root}: has neither ply_data_{self.split}0.h5 nor train_test_split/{WHERE_TO_GET}",
        )
        pieces = [
            read_clouds(path, len(self.classes), self.num_points, parts=True) for path in paths
        ]
        return concatenate(
            [self._checked(*pair) for pair in zip(pieces, paths, strict=True)], paths
        )

    def read_suite_file(self, path: Path) -> Clouds:
        """ShapeNet-C does not document its label for added points, so any is accepted there."""
        clouds = read_clouds(path, len(self.classes), parts=True)
        if not path.name.startswith("add_"):
            return self._checked(clouds, path)
        known = (clouds["part"] >= 0) & (clouds["part"] < len(self.part_owners))
        return clouds | {"part": clouds["part"].where(known, STRAY)}

    def _checked(self, clouds: Clouds, path: Path) -> Clouds:
        owners, parts = torch.tensor(self.part_owners), clouds["part"]
        fits = (
            (parts >= 0)
            & (parts < len(owners))
            & (owners[parts % len(owners)] == clouds["label"][:, None])
        )
        if not fits.all():
            cloud, point = (~fits).nonzero()[0]
            name = self.classes[clouds["label"][cloud]]
            raise InputError(
                f"{path}: cloud {cloud} has part id {parts[cloud, point]}, "
                f"which is outside its category, {name}"
            )
        return clouds

    def _text_shapes(self, list_name: str) -> list[Clouds]:
        listing = self.data_root / f"train_test_split/shuffled_{list_name}_file_list.json"
        try:
            entries = [entry.split("/")[-2:] for entry in json.loads(read_text(listing))]
        except (json.JSONDecodeError, AttributeError, TypeError):
            raise InputError(f"{listing}: is not a JSON list of shape names") from None
        require(entries or list_name == "val", f"{listing}: lists no shapes")
        for entry in entries:
            require(
                len(entry) == 2 and entry[0] in _SYNSETS,
                f"{listing}: {'/'.join(entry)} is in no known category",
            )
        return [self._text_shape(*entry) for entry in entries]

    def _text_shape(self, synset: str, shape: str) -> Clouds:
        folder, label = self.data_root / synset, _SYNSETS.index(synset)
        first, count = self.part_owners.index(label), self.part_owners.count(label)
        if (folder / "points").is_dir():  # there the ids start at 1 in each category
            xyz = read_xyz(folder / f"points/{shape}.pts")
            path, lowest = folder / f"points_label/{shape}.seg", 1
            ids = TextTable(path, 1).values[:, 0]
            require(
                len(ids) == len(xyz),
                f"{path}: has {len(ids)} labels, but {shape}.pts has {len(xyz)} points",
            )
        else:
            path, lowest = folder / f"{shape}.txt", first
            table = TextTable(path, 4)
            xyz, ids = table.xyz(), table.values[:, -1]
        if len(stray := ids[~np.isin(ids, range(lowest, lowest + count))]):
            raise InputError(
                f"{path}: has part id {stray[0]:g}, which is outside its category, "
                f"{self.classes[label]} ({lowest} to {lowest + count - 1})"
            )
        chosen = np.resize(np.random.default_rng(0).permutation(len(xyz)), self.num_points)
        return {
            "points": normalize(torch.from_numpy(xyz)[None])[:, chosen].float(),
            "label": torch.tensor([label]),
            "part": torch.from_numpy(ids[chosen] - lowest + first).long()[None],
        }
