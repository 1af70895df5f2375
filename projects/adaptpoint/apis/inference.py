"""Predictions for files and arrays, from a checkpoint alone."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from mmengine.infer import BaseInferencer
from torch import Tensor

from .. import ops
from ..engine.devices import default_device
from ..engine.model_loading import load_model
from ..errors import InputError, require
from ..evaluation.metrics import stacked_logits
from ..geometry.scans import Sample, check_up_axis, sample_scan
from ..io.files import PathLike
from ..io.scans import Columns, checked_scan, read_scan, scan_files
from ..progress import tracked

Prediction = dict[str, Any]
_DROPPED = -1


class _Prepared(NamedTuple):
    file: str | None
    dropped: int
    sample: Sample
    nearest: Tensor | None  # for segmentation: each row's nearest sampled point

    @property
    def counts(self) -> dict[str, int]:
        return {"dropped_rows": self.dropped, "set_aside": int(self.sample.set_aside)}


class PointCloudInferencer(BaseInferencer):
    """Labels scans, or their points, with the preprocessing that the checkpoint was trained with.

    >>> PointCloudInferencer("epoch_50.pth")("scans/")["predictions"]

    Args:
        weights: A checkpoint, or the name of shipped weights.
        device: By default a GPU if there is one.
        show_progress: Whether a terminal gets a progress bar.
    """

    def __init__(
        self, weights: PathLike, device: str | None = None, show_progress: bool = True
    ) -> None:
        model, meta = load_model(weights)
        self.model, self.show_progress = model.to(device or default_device()), show_progress
        self.metainfo, self.num_points = meta["dataset_meta"], meta["num_points"]
        self.segments = model.segments

    def __call__(  # type: ignore[override]
        self,
        inputs: Any,
        batch_size: int = 32,
        top_k: int = 3,
        up_axis: str | None = None,
        category: str | None = None,
        columns: Columns = None,
    ) -> dict[str, list[Any]]:
        """Label each input.

        Args:
            inputs: A file, a folder, an (N, 3 + C) array, or a list of those.
            batch_size: Scans at a time.
            top_k: How many classes to rank.
            up_axis: The inputs' own; by default that of the training data.
            category: For a part segmenter, what the objects are.
            columns: For files that do not name x, y and z; by default as in training.

        Returns:
            The `predictions` in order, and in `errors` a message for each input that could not be
            read.
        """
        require(top_k > 0 and batch_size > 0, "top_k and batch_size must be positive")
        classes = self.metainfo["classes"]
        require(
            category in classes if self.segments else category is None,
            f"a segmenter needs a category, one of: {', '.join(classes)}"
            if self.segments
            else "a classifier takes no category",
        )
        check_up_axis(up_axis := up_axis or self.metainfo["up_axis"])
        errors: list[str] = []
        predictions: list[Prediction] = []
        label = classes.index(category) if self.segments else 0
        for prepared in self.preprocess(
            self._expanded(inputs, errors),
            batch_size,
            up_axis=up_axis,
            columns=columns or self.metainfo.get("columns"),
            errors=errors,
        ):
            logits = self.forward(torch.cat([item.sample.xyz for item in prepared]), label=label)
            predictions += self.postprocess(
                list(zip(prepared, logits, strict=True)), top_k=top_k, label=label
            )
        return {"predictions": predictions, "errors": errors}

    def sample(self, xyz: Tensor, up_axis: str) -> Sample:
        return sample_scan(xyz, self.num_points, up_axis, self.metainfo["unit_ball"])

    @staticmethod
    def _expanded(inputs: Any, errors: list[str]) -> list[Any]:
        found: list[Any] = []
        for item in inputs if isinstance(inputs, list | tuple) else [inputs]:
            if isinstance(item, str | os.PathLike) and Path(item).is_dir():
                files = list(scan_files(Path(item)))
                if not files:
                    errors.append(f"{item}: holds no point-cloud or mesh files")
                found += files
            else:
                found.append(item)
        return found

    def preprocess(
        self, inputs: Any, batch_size: int = 1, **options: Any
    ) -> Iterator[list[_Prepared]]:
        batch = []
        for item in tracked(inputs, "Predicting") if self.show_progress else inputs:
            try:
                batch.append(self._prepared(item, options["up_axis"], options["columns"]))
            except InputError as error:
                options["errors"].append(str(error))
            if len(batch) == batch_size:
                yield batch
                batch = []
        if batch:
            yield batch

    def _prepared(self, item: Any, up_axis: str, columns: Columns) -> _Prepared:
        file = os.fspath(item) if isinstance(item, str | os.PathLike) else None
        points = item.detach().cpu() if isinstance(item, Tensor) else item
        positions = checked_scan(points, "an array") if file is None else read_scan(file, columns)
        xyz = torch.from_numpy(positions.xyz)[None]
        sample = self.sample(xyz, up_axis)
        nearest = None
        if self.segments:
            nearest = torch.full(positions.measured.shape, _DROPPED)
            found = ops.knn(ops.gather(xyz, sample.rows), xyz, 1)[1]
            nearest[torch.from_numpy(positions.measured)] = found.flatten()
        return _Prepared(file, positions.dropped, sample, nearest)

    @torch.no_grad()
    def forward(self, inputs: Any, **options: Any) -> Tensor:
        batch = {"points": inputs, "label": torch.full((len(inputs),), options.get("label", 0))}
        return stacked_logits(self.model.test_step(batch)).cpu()

    def postprocess(self, preds: Any, *args: Any, **options: Any) -> list[Prediction]:  # type: ignore[override]
        if self.segments:
            return [self._parts(item, logits, options["label"]) for item, logits in preds]
        return [self._classes(item, logits, options["top_k"]) for item, logits in preds]

    def _classes(self, item: _Prepared, logits: Tensor, top_k: int) -> Prediction:
        scores, labels = logits.softmax(0).topk(min(top_k, len(logits)))
        ranked = [
            {"label": self.metainfo["classes"][label], "score": score}
            for label, score in zip(labels.tolist(), scores.tolist(), strict=True)
        ]
        return {"file": item.file, **ranked[0], "top_k": ranked, **item.counts}

    def _parts(self, item: _Prepared, logits: Tensor, label: int) -> Prediction:
        """`parts` has one index into `part_names` for each row of the scan, or −1 if dropped."""
        assert item.nearest is not None
        candidates = np.flatnonzero(np.array(self.metainfo["part_owners"]) == label).tolist()
        scores, parts = logits[:, candidates].softmax(1).max(1)
        return {
            "file": item.file,
            "label": self.metainfo["classes"][label],
            "score": scores.mean().item(),
            "part_names": [self.metainfo["parts"][part] for part in candidates],
            "parts": parts[item.nearest].where(item.nearest != _DROPPED, _DROPPED).tolist(),
            **item.counts,
        }

    def visualize(self, *args: Any, **options: Any) -> Any:
        raise NotImplementedError("`adaptpoint show` draws predictions")

    def _init_pipeline(self, cfg: Any) -> Any:
        return self._prepared
