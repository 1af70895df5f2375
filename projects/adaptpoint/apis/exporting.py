"""A model and all of its preprocessing as one ONNX graph."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ..catalog import checkpoint_path
from ..datasets import SyntheticShapes
from ..errors import InputError, require
from ..geometry.inputs import measured, split_channels, width_of
from ..geometry.scans import Sample, y_up
from ..io.fields import usual_columns
from ..io.files import PathLike, replacing
from .inference import PointCloudInferencer
from .onnx_graphs import Port, batched_graph, run_graph
from .part_scoring import NO_PART, spread

_TOLERANCE = 0.02  # in a score: a near-tie among neighbours may fall either way
_NOVELTY_TOLERANCE = 0.1  # as a share of the novelty, or of 1 if that is more
_POINTS_CHECKED = 0.99  # such a tie can change the few points around it by any amount
Feed = dict[str, Tensor]


class _OneScan(nn.Module):
    """What the graph does with each (N, 3 + M) scan. A subclass is that for one task."""

    def __init__(self, inferencer: PointCloudInferencer, up_axis: str) -> None:
        super().__init__()
        self.model, self.inferencer, self.up_axis = inferencer.model, inferencer, up_axis
        self.classes = inferencer.metainfo["classes"]
        self.further_inputs: dict[str, Port] = {}
        self.outputs: dict[str, Port] = {}
        self.metadata: dict[str, Any] = {"classes": self.classes}

    def sampled(self, finite_scan: Tensor) -> tuple[Sample, Tensor]:
        if fields := measured(self.inferencer.inputs):
            finite_scan = _as_read(finite_scan, fields)
        return self.inferencer.sample_with_inputs(finite_scan[None], self.up_axis)

    def feed(self, scans: Tensor) -> Feed:
        """The graph's inputs for two check scans."""
        return {"points": scans}

    def difference(self, feed: Feed, outputs: list[Tensor]) -> Tensor:
        """How far the graph's outputs are from the inferencer's: in a score, and in novelty."""
        raise NotImplementedError


class _Classifying(_OneScan):
    def __init__(self, inferencer: PointCloudInferencer, up_axis: str) -> None:
        super().__init__(inferencer, up_axis)
        self.outputs = {"logits": Port(np.float32, [len(self.classes)])}
        if self.model.calibration is not None:
            self.outputs |= {"novelty": Port(np.float32), "unknown": Port(bool)}

    def forward(self, scan: Tensor) -> tuple[Tensor, ...]:
        _, points = self.sampled(scan[scan[:, :3].isfinite().all(1)])
        batch = self.model.data_preprocessor(self.inferencer.as_batch(points))
        return tuple(output[0] for output in self.model.assess(batch) if output is not None)

    def difference(self, feed: Feed, outputs: list[Tensor]) -> Tensor:
        logits, *others = outputs
        _, points = self.inferencer.sample_with_inputs(feed["points"], self.up_axis)
        scores, novelties = [], [torch.zeros(())]
        for row, ours in enumerate(self.inferencer.outputs(points)):
            pair = torch.stack([logits[row], ours["logits"]])
            if others:
                novelty = torch.stack([others[0][row], ours["novelty"]])
                novelties.append(novelty.diff().abs()[0] / novelty[1].abs().clamp_min(1))
                # The check shapes are unknown to most models, and faded scores always agree.
                calibration: Any = self.model.calibration
                pair = pair * calibration.temperature_at(novelty)[:, None]
            scores.append(pair.softmax(1).diff(dim=0).abs().max())
        return torch.stack([torch.stack(scores).max(), torch.stack(novelties).max()])


class _Segmenting(_OneScan):
    def __init__(self, inferencer: PointCloudInferencer, up_axis: str) -> None:
        super().__init__(inferencer, up_axis)
        self.scorer = scorer = inferencer.part_scorer
        if len(self.classes) > 1:
            self.further_inputs = {"category": Port(np.int64)}
        self.outputs = {
            "parts": Port(np.int64, ["points"]),
            "scores": Port(np.float32, ["points", scorer.most_parts]),
        }
        self.metadata |= {"part_names": scorer.names, "part_labels": scorer.labels}

    def forward(self, scan: Tensor, category: Tensor | None = None) -> tuple[Tensor, Tensor]:
        is_finite = scan[:, :3].isfinite().all(1)
        finite = scan[is_finite]
        sample, points = self.sampled(finite)
        label = torch.zeros(1, dtype=torch.long) if category is None else category.reshape(1)
        batch = self.inferencer.as_batch(points) | {"label": label}
        scores, rows = self.scorer.on_samples(batch, sample.rows)
        is_blank = ~is_finite[:, None]
        xyz = scan[:, :3].masked_fill(is_blank, 0)
        scores = spread(scores[0], finite[:, :3].index_select(0, rows[0]), xyz)
        return scores.argmax(1).masked_fill(~is_finite, NO_PART), scores.masked_fill(is_blank, 0)

    def feed(self, scans: Tensor) -> Feed:
        categories = torch.tensor([0, len(self.classes) - 1])
        return {"points": scans} | dict.fromkeys(self.further_inputs, categories)

    @torch.no_grad()
    def difference(self, feed: Feed, outputs: list[Tensor]) -> Tensor:
        ours = torch.stack([self(*inputs)[1] for inputs in zip(*feed.values(), strict=True)])
        by_point = (outputs[1] - ours).abs().amax(2)
        return F.pad(by_point.quantile(_POINTS_CHECKED, 1).max()[None], (0, 1))


def _as_read(scan: Tensor, fields: Sequence[str]) -> Tensor:
    """Gives the fields the form that `read_scan` does, in operations that can be traced."""
    channels = split_channels(scan.masked_fill(~scan.isfinite(), 0).float(), fields)
    if "color" in channels:
        brightest = channels["color"].max()
        full = torch.ones_like(brightest).masked_fill(brightest > 1, 255)
        channels["color"] = channels["color"] / full.masked_fill(brightest > 255, 65535)
    if "normals" in channels:
        channels["normals"] = F.normalize(channels["normals"], dim=1)
    return torch.cat([scan[:, :3], *(values.to(scan.dtype) for values in channels.values())], 1)


def export(
    checkpoint: PathLike, out: PathLike, up_axis: str | None = None, float64: bool = False
) -> float:
    """Write a graph from raw (batch, points, 3 + M) scans to a model's answers.

    The M further columns are the checkpoint's intensity, colour and normals. A classifier gives
    (batch, classes) `logits`, and if calibrated (batch,) `novelty` and `unknown`. A segmenter
    gives (batch, points) `parts` and their `scores`, and takes a (batch,) `category` if it knows
    several. The graph is written only if onnxruntime agrees with PyTorch.

    Args:
        checkpoint: A file, or the name of shipped weights.
        out: The ONNX file.
        up_axis: That of the scans that it will get; by default that of the training data.
        float64: Whether the scans are float64, as files are read, and not float32.

    Returns:
        The largest difference between the two in a class's score, before calibration. For a
        segmenter, what 99% of a scan's points stay within.
    """
    inferencer = PointCloudInferencer(checkpoint, "cpu")
    require(
        not (Path(out).exists() and Path(out).samefile(checkpoint_path(checkpoint))),
        f"{out}: is the checkpoint itself",
    )
    require(
        not inferencer.model.data_preprocessor.defenses,
        f"{checkpoint}: defenses cannot be exported",
    )
    name = type(inferencer.model.backbone).__name__
    require(
        inferencer.model.backbone.exportable, f"{checkpoint}: {name} has operations that ONNX lacks"
    )
    up_axis = up_axis or inferencer.metainfo["up_axis"]
    network = (_Segmenting if inferencer.segments else _Classifying)(inferencer, up_axis).eval()
    fields, count = measured(inferencer.inputs), inferencer.num_points
    feeds = [
        network.feed(_check_scans(size, fields, up_axis, float64))
        for size in (count * 2 // 3, count, 5 * count)
    ]
    scans = Port(np.float64 if float64 else np.float32, ["points", width_of(fields)])
    example = [values[0] for values in feeds[1].values()]
    try:
        inputs = {"points": scans} | network.further_inputs
        model = batched_graph(network, example, inputs, network.outputs)
    except (RuntimeError, TypeError) as error:
        raise InputError(
            f"{checkpoint}: {name} cannot be exported: {str(error).splitlines()[0]}"
        ) from error
    columns = ["x", "y", "z", *(column for field in fields for column in usual_columns(field))]
    for key, value in (network.metadata | {"columns": columns}).items():
        model.metadata_props.add(key=key, value=json.dumps(value))
    model.metadata_props.add(key="up_axis", value=up_axis)

    serialized = model.SerializeToString()
    differences = map(network.difference, feeds, run_graph(serialized, feeds))
    scores, novelty = torch.stack(list(differences)).amax(0).tolist()
    require(
        scores <= _TOLERANCE,
        f"{checkpoint}: the export's scores differ by {scores:.3f}; nothing was written",
    )
    require(
        novelty <= _NOVELTY_TOLERANCE,
        f"{checkpoint}: the export's novelty differs by {novelty:.0%}; nothing was written",
    )
    with replacing(out) as scratch:
        scratch.write_bytes(serialized)
    return scores


def _check_scans(size: int, fields: Sequence[str], up_axis: str, float64: bool) -> Tensor:
    """Two built-in shapes of `size` points, with made-up fields in the form that files give."""
    xyz = y_up(SyntheticShapes("test", 1, size).clouds["points"][:2], up_axis)
    made_up = {"intensity": xyz[..., :1], "color": xyz.abs(), "normals": F.normalize(xyz, dim=2)}
    scans = torch.cat([xyz, *(made_up[field] for field in fields)], 2)
    return scans.double() if float64 else scans
