"""Predictions for files and arrays, from a checkpoint alone."""

import functools
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from mmengine.infer import BaseInferencer
from torch import Tensor

from ..batch import Batch
from ..engine.devices import default_device
from ..engine.model_loading import load_model
from ..errors import InputError, NonFiniteError, require
from ..evaluation.metrics import stacked_logits
from ..geometry.inputs import checked_inputs, directions_of, measured, with_inputs
from ..geometry.scans import Sample, check_up_axis, sample_scan
from ..io.files import PathLike
from ..io.labelled import check_field_name
from ..io.names import find_column
from ..io.scans import Columns, Positions, checked_scan, read_scan, scan_files
from ..io.tables import Array, column_names, is_layout
from ..progress import tracked
from .labelled_copies import Source, plan_copies, writable_field, write_parts
from .part_scoring import NO_PART, PartScorer, likeliest_parts

Prediction = dict[str, Any]
Output = dict[str, Any]  # of `test_step`, for one cloud
_POINTS_IN_A_BATCH = 2**21  # a segmenter keeps its scans whole until they are labelled


class _Prepared(NamedTuple):
    file: str | None
    dropped: int
    up_axis: str
    sample: Sample
    points: Tensor  # (1, num_points, 3 + C): the sample with the checkpoint's inputs
    scan: Positions | None  # for segmentation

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
        embedding: bool = False,
        out: PathLike | None = None,
        label_field: str | None = None,
        overwrite: bool = False,
    ) -> dict[str, list[Any]]:
        """Label each input.

        Args:
            inputs: A file, a folder, an (N, 3 + C) array, or a list of those. After xyz, an array
                has whichever of intensity, colour and normals the checkpoint takes, in that order.
            batch_size: Scans at a time.
            top_k: How many classes to rank.
            up_axis: The inputs' own; by default that of the training data.
            category: For a part segmenter, what the objects are, unless it knows only one kind.
            columns: For files that do not name x, y and z; by default as in training.
            embedding: Whether a classifier also gives the features that its head reads.
            out: For a part segmenter, a folder that gets a labelled copy of each file.
            label_field: The copies' field for the labels. By default that of the training files,
                or else "label".
            overwrite: Whether the copies may replace files in `out`. No input is ever replaced.

        Returns:
            The `predictions` in order, and in `errors` a message for each input that could not be
            read, or copied.
        """
        require(top_k > 0 and batch_size > 0, "top_k and batch_size must be positive")
        require(not (embedding and self.segments), "only a classifier gives an embedding")
        require(out is None or self.segments, "only a part segmenter writes labelled copies")
        require(out is not None or not label_field, "--label-field is for the copies of --out")
        check_up_axis(up_axis := up_axis or self.metainfo["up_axis"])
        check_field_name(field := label_field or writable_field(self.metainfo.get("label_field")))
        label, columns = self._category_number(category), columns or self._usual_columns()
        errors: list[str] = []
        predictions: list[Prediction] = []
        items, folders = _expanded(inputs, errors)
        targets = {}
        if out is not None:
            require(
                all(isinstance(item, Source) for item in items), "`out` takes files, not arrays"
            )
            targets = plan_copies(items, folders, Path(out), overwrite)
        options = {"up_axis": up_axis, "columns": columns, "errors": errors}
        for batch in self.preprocess(items, batch_size, **options):
            if not self.segments:
                predictions += self._classified(batch, top_k, embedding)
                continue
            for prediction, parts in self._segmented(batch, label):
                if targets:
                    source = Path(prediction["file"])
                    try:
                        labels = prediction["part_labels"]
                        write_parts(source, targets[source], parts, labels, field, columns)
                        prediction |= {"out": str(targets[source]), "label_field": field}
                    except InputError as error:
                        errors.append(str(error))
                predictions.append(prediction)
        return {"predictions": predictions, "errors": errors}

    def _category_number(self, category: str | None) -> int:
        classes = self.metainfo["classes"]
        require(self.segments or category is None, "a classifier takes no category")
        if category is None and (len(classes) == 1 or not self.segments):
            return 0
        alike = [name for name in classes if name.casefold() == str(category).casefold()]
        given = "" if category is None else f", not {category!r}"
        require(alike, f"a segmenter needs a category, one of: {', '.join(classes)}{given}")
        return classes.index(category if category in alike else alike[0])

    def _usual_columns(self) -> Columns:
        """Those of the training files, less a last one for labels, which new scans lack."""
        names = column_names(columns := self.metainfo.get("columns"))
        place = find_column(names, self.metainfo.get("label_field", ""))
        return names[:-1] if place == len(names) - 1 and is_layout(names[:-1]) else columns

    @functools.cached_property
    def part_scorer(self) -> PartScorer:
        return PartScorer(self.model, self.metainfo)

    def sample(self, xyz: Tensor, up_axis: str) -> Sample:
        return sample_scan(xyz, self.num_points, up_axis, self.metainfo["unit_ball"])

    def sample_with_inputs(self, scans: Tensor, up_axis: str) -> tuple[Sample, Tensor]:
        """The sample of (B, N, 3 + M) scans, and its points with the checkpoint's inputs."""
        sample = self.sample(scans[..., :3], up_axis)
        return sample, with_inputs(sample, scans, self.inputs, up_axis)

    def as_batch(self, points: Tensor) -> Batch:
        """Sampled (B, num_points, 3 + C) points as the model's preprocessor takes them."""
        return {"points": points, "directions": directions_of(self.inputs)}

    def preprocess(
        self, inputs: Any, batch_size: int = 1, **options: Any
    ) -> Iterator[list[_Prepared]]:
        batch: list[_Prepared] = []
        for item in tracked(inputs, "Predicting") if self.show_progress else inputs:
            try:
                batch.append(self._prepared(item, options["up_axis"], options["columns"]))
            except InputError as error:
                options["errors"].append(str(error))
            held = sum(len(some.scan.xyz) for some in batch if some.scan)
            if len(batch) == batch_size or held > _POINTS_IN_A_BATCH:
                yield batch
                batch = []
        if batch:
            yield batch

    def _prepared(self, item: Any, up_axis: str, columns: Columns) -> _Prepared:
        item = item.file if isinstance(item, Source) else item
        file = os.fspath(item) if isinstance(item, str | os.PathLike) else None
        if file is None:
            array = item.detach().cpu() if isinstance(item, Tensor) else item
            positions = checked_scan(array, "an array", measured(self.inputs))
        else:
            positions = read_scan(file, columns, measured(self.inputs))
        scan = torch.from_numpy(positions.points)[None]
        sample, points = self.sample_with_inputs(scan, up_axis)
        kept = positions if self.segments else None
        return _Prepared(file, positions.dropped, up_axis, sample, points, kept)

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

    @torch.no_grad()
    def embed(self, points: Tensor) -> Tensor:
        """The (B, D) features that a classifier's head reads, of sampled clouds."""
        model: Any = self.model
        batches = model.data_preprocessor.test_batches(self.as_batch(points))
        return torch.cat([model.embed(batch) for batch in batches]).cpu()

    def _classified(self, batch: list[_Prepared], top_k: int, embedding: bool) -> list[Prediction]:
        points = torch.cat([item.points for item in batch])
        answered = list(zip(batch, self.outputs(points), strict=True))
        predictions = self.postprocess(answered, top_k=top_k)
        if embedding:
            for prediction, features in zip(predictions, self.embed(points).tolist(), strict=True):
                prediction["embedding"] = features
        return predictions

    def postprocess(self, preds: Any, *args: Any, **options: Any) -> list[Prediction]:  # type: ignore[override]
        return [
            {"file": item.file}
            | self._classes(output["logits"], options["top_k"])
            | _novelty(output)
            | item.reading
            for item, output in preds
        ]

    def _classes(self, logits: Tensor, top_k: int) -> Prediction:
        scores, labels = logits.softmax(0).topk(min(top_k, len(logits)))
        ranked = [
            {"label": self.metainfo["classes"][label], "score": score}
            for label, score in zip(labels.tolist(), scores.tolist(), strict=True)
        ]
        return {**ranked[0], "top_k": ranked}

    @torch.no_grad()
    def _segmented(self, batch: list[_Prepared], label: int) -> list[tuple[Prediction, Array]]:
        """Each prediction, with the parts of its file's rows, which for a mesh are vertices.

        `parts` has one index into `part_names` for each point of the scan, or −1 if dropped.
        """
        scorer, answers = self.part_scorer, []
        clouds = self.as_batch(torch.cat([item.points for item in batch]))
        clouds["label"] = torch.full((len(batch),), label)
        scored = scorer.on_samples(clouds, torch.cat([item.sample.rows for item in batch]))
        if not scored[0].isfinite().all():
            raise NonFiniteError("the model's output holds NaN or infinity")
        for item, scores, rows in zip(batch, *scored, strict=True):
            assert item.scan
            xyz, vertices = torch.from_numpy(item.scan.xyz), item.scan.vertices
            scores, sampled = scores[:, : len(scorer.names[label])], xyz[rows]
            parts = np.full(len(item.scan.measured), NO_PART)
            parts[item.scan.measured] = likeliest_parts(scores, sampled, xyz).numpy()
            prediction = {
                "file": item.file,
                "label": self.metainfo["classes"][label],
                "score": scores.amax(1).mean().item(),
                "part_names": list(scorer.names[label]),
                "part_labels": list(scorer.labels[label]),
                "parts": parts.tolist(),
            }
            if vertices is not None:
                parts = likeliest_parts(scores, sampled, torch.from_numpy(vertices)).numpy()
            answers.append((prediction | _novelty({}) | item.reading, parts))
        return answers

    def visualize(self, *args: Any, **options: Any) -> Any:
        raise NotImplementedError("`adaptpoint show` draws predictions")

    def _init_pipeline(self, cfg: Any) -> Any:
        return self._prepared


def _expanded(inputs: Any, errors: list[str]) -> tuple[list[Any], list[Path]]:
    """Each array as it is and each file as a `Source`, and the folders that were given."""
    items: list[Any] = []
    folders = []
    for item in inputs if isinstance(inputs, list | tuple) else [inputs]:
        if not isinstance(item, str | os.PathLike):
            items.append(item)
        elif Path(item).is_dir():
            files = list(scan_files(Path(item)))
            if not files:
                errors.append(f"{item}: holds no point-cloud or mesh files")
            items += [Source(str(file), file.relative_to(item)) for file in files]
            folders.append(Path(item))
        else:
            items.append(Source(os.fspath(item), Path(Path(item).name)))
    return items, folders


def _novelty(output: Output) -> Prediction:
    """Both are None for a model that has no calibration."""
    if output.get("novelty") is None:
        return {"novelty": None, "unknown": None}
    return {"novelty": float(output["novelty"]), "unknown": bool(output["unknown"])}
