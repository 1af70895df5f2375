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
from ..batch import Batch
from ..engine.devices import default_device
from ..engine.model_loading import load_model
from ..errors import InputError, require
from ..evaluation.metrics import stacked_logits
from ..geometry.inputs import checked_inputs, directions_of, measured, with_inputs
from ..geometry.scans import Sample, check_up_axis, sample_scan
from ..io.files import PathLike
from ..io.scans import Columns, checked_scan, read_scan, scan_files
from ..progress import tracked

Prediction = dict[str, Any]
Output = dict[str, Any]  # of `test_step`, for one cloud
_DROPPED = -1


class _Prepared(NamedTuple):
    file: str | None
    dropped: int
    up_axis: str
    sample: Sample
    points: Tensor  # (1, num_points, 3 + C): the sample with the checkpoint's inputs
    nearest: Tensor | None  # for segmentation: each row's nearest sampled point

    @property
    def reading(self) -> dict[str, Any]:
        """How the scan was read."""
        set_aside = int(self.sample.set_aside)
        return {"up_axis": self.up_axis, "dropped_rows": self.dropped, "set_aside": set_aside}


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
        self.inputs = checked_inputs(self.metainfo.get("inputs"))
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
            inputs: A file, a folder, an (N, 3 + C) array, or a list of those. After xyz, an array
                has whichever of intensity, colour and normals the checkpoint takes, in that order.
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
            outputs = self.outputs(torch.cat([item.points for item in prepared]), label)
            predictions += self.postprocess(
                list(zip(prepared, outputs, strict=True)), top_k=top_k, label=label
            )
        return {"predictions": predictions, "errors": errors}

    def sample(self, xyz: Tensor, up_axis: str) -> Sample:
        return sample_scan(xyz, self.num_points, up_axis, self.metainfo["unit_ball"])

    def sample_with_inputs(self, scans: Tensor, up_axis: str) -> tuple[Sample, Tensor]:
        """The sample of (B, N, 3 + M) scans, and its points with the checkpoint's inputs."""
        sample = self.sample(scans[..., :3], up_axis)
        return sample, with_inputs(sample, scans, self.inputs, up_axis)

    def as_batch(self, points: Tensor) -> Batch:
        """Sampled (B, num_points, 3 + C) points as the model's preprocessor takes them."""
        return {"points": points, "directions": directions_of(self.inputs)}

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
        if file is None:
            array = item.detach().cpu() if isinstance(item, Tensor) else item
            positions = checked_scan(array, "an array", measured(self.inputs))
        else:
            positions = read_scan(file, columns, measured(self.inputs))
        scan = torch.from_numpy(positions.points)[None]
        sample, points = self.sample_with_inputs(scan, up_axis)
        nearest = None
        if self.segments:
            xyz = scan[..., :3]
            nearest = torch.full(positions.measured.shape, _DROPPED)
            found = ops.knn(ops.gather(xyz, sample.rows), xyz, 1)[1]
            nearest[torch.from_numpy(positions.measured)] = found.flatten()
        return _Prepared(file, positions.dropped, up_axis, sample, points, nearest)

    @torch.no_grad()
    def outputs(self, points: Tensor, label: int = 0) -> list[Output]:
        """The `logits` of each sampled cloud, and its `novelty` and `unknown` if there are any."""
        labels = torch.full((len(points),), label)
        outputs = self.model.test_step(self.as_batch(points) | {"label": labels})
        logits = stacked_logits(outputs).cpu()
        return [output | {"logits": row} for output, row in zip(outputs, logits, strict=True)]

    def forward(self, inputs: Any, **options: Any) -> Tensor:
        """The logits of sampled (B, num_points, 3 + C) clouds."""
        return stacked_logits(self.outputs(inputs, options.get("label", 0)))

    def postprocess(self, preds: Any, *args: Any, **options: Any) -> list[Prediction]:  # type: ignore[override]
        predictions = []
        for item, output in preds:
            if self.segments:
                answer = self._parts(item, output["logits"], options["label"])
            else:
                answer = self._classes(output["logits"], options["top_k"])
            predictions.append({"file": item.file, **answer, **_novelty(output), **item.reading})
        return predictions

    def _classes(self, logits: Tensor, top_k: int) -> Prediction:
        scores, labels = logits.softmax(0).topk(min(top_k, len(logits)))
        ranked = [
            {"label": self.metainfo["classes"][label], "score": score}
            for label, score in zip(labels.tolist(), scores.tolist(), strict=True)
        ]
        return {**ranked[0], "top_k": ranked}

    def _parts(self, item: _Prepared, logits: Tensor, label: int) -> Prediction:
        """`parts` has one index into `part_names` for each row of the scan, or −1 if dropped."""
        assert item.nearest is not None
        candidates = np.flatnonzero(np.array(self.metainfo["part_owners"]) == label).tolist()
        scores, parts = logits[:, candidates].softmax(1).max(1)
        return {
            "label": self.metainfo["classes"][label],
            "score": scores.mean().item(),
            "part_names": [self.metainfo["parts"][part] for part in candidates],
            "parts": parts[item.nearest].where(item.nearest != _DROPPED, _DROPPED).tolist(),
        }

    def visualize(self, *args: Any, **options: Any) -> Any:
        raise NotImplementedError("`adaptpoint show` draws predictions")

    def _init_pipeline(self, cfg: Any) -> Any:
        return self._prepared


def _novelty(output: Output) -> Prediction:
    """Both are None for a model that has no calibration."""
    if output.get("novelty") is None:
        return {"novelty": None, "unknown": None}
    return {"novelty": float(output["novelty"]), "unknown": bool(output["unknown"])}
