"""A classifier and all of its preprocessing as one ONNX graph."""

import io
import json
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ..catalog import checkpoint_path
from ..datasets import SyntheticShapes
from ..errors import InputError, require
from ..geometry.inputs import measured, split_channels, width_of
from ..geometry.scans import y_up
from ..io.fields import usual_columns
from ..io.files import PathLike, replacing
from ..ops import traced
from .inference import PointCloudInferencer

_TOLERANCE = 0.02  # in a class's score: a near-tie among neighbours may fall either way
_NOVELTY_TOLERANCE = 0.1  # as a share of the novelty, or of 1 if that is more


class _OneScan(nn.Module):
    """From an (N, 3 + M) scan to its logits, and to any `novelty` and `unknown`."""

    def __init__(self, inferencer: PointCloudInferencer, up_axis: str) -> None:
        super().__init__()
        self.model, self.inferencer, self.up_axis = inferencer.model, inferencer, up_axis

    def forward(self, scan: Tensor) -> tuple[Tensor, ...]:
        scan = scan[scan[:, :3].isfinite().all(1)]
        if fields := measured(self.inferencer.inputs):
            scan = _as_read(scan, fields)
        _, points = self.inferencer.sample_with_inputs(scan[None], self.up_axis)
        assessment = self.model.assess(
            self.model.data_preprocessor(self.inferencer.as_batch(points))
        )
        return tuple(output[0] for output in assessment if output is not None)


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
    """Write a graph from raw (batch, points, 3 + M) scans to (batch, classes) `logits`.

    The M further columns are the checkpoint's intensity, colour and normals. A calibrated model
    also gives (batch,) `novelty` and `unknown`. The graph is written only if onnxruntime agrees
    with PyTorch.

    Args:
        checkpoint: A classifier's, or the name of shipped weights.
        out: The ONNX file.
        up_axis: That of the scans that it will get; by default that of the training data.
        float64: Whether the scans are float64, as files are read, and not float32.

    Returns:
        The largest difference between the two in a class's score, before calibration.
    """
    inferencer = PointCloudInferencer(checkpoint, "cpu")
    require(
        not (Path(out).exists() and Path(out).samefile(checkpoint_path(checkpoint))),
        f"{out}: is the checkpoint itself",
    )
    require(
        not inferencer.segments, f"{checkpoint}: holds a segmenter; only classifiers are exported"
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
    fields, count = measured(inferencer.inputs), inferencer.num_points
    small, usual, large = (
        _check_scans(size, fields, up_axis).to(torch.float64 if float64 else torch.float32)
        for size in (count * 2 // 3, count, 5 * count)
    )
    network, classes = _OneScan(inferencer, up_axis).eval(), inferencer.metainfo["classes"]
    try:
        model = _over_a_batch(_trace(network, usual[0]), width_of(fields), len(classes))
    except (RuntimeError, TypeError) as error:
        raise InputError(
            f"{checkpoint}: {name} cannot be exported: {str(error).splitlines()[0]}"
        ) from error
    columns = ["x", "y", "z", *(column for field in fields for column in usual_columns(field))]
    metadata = {"classes": json.dumps(classes), "up_axis": up_axis, "columns": json.dumps(columns)}
    for key, value in metadata.items():
        model.metadata_props.add(key=key, value=value)
    serialized = model.SerializeToString()
    scores, novelty = _differences(serialized, inferencer, [small, usual, large], up_axis)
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


def _check_scans(size: int, fields: Sequence[str], up_axis: str) -> Tensor:
    """Two built-in shapes of `size` points, with made-up fields in the form that files give."""
    xyz = y_up(SyntheticShapes("test", 1, size).clouds["points"][:2], up_axis)
    made_up = {"intensity": xyz[..., :1], "color": xyz.abs(), "normals": F.normalize(xyz, dim=2)}
    return torch.cat([xyz, *(made_up[field] for field in fields)], 2)


def _trace(network: nn.Module, scan: Tensor) -> Any:
    import onnx
    import onnx.inliner

    def transposed(graph: object, value: Any) -> Any:  # torch 2.1 wants a class here
        return graph.op("Transpose", value, perm_i=[0, 2, 1])  # type: ignore[attr-defined]

    written = io.BytesIO()
    options: dict[str, Any] = {"dynamo": False} if torch.__version__ >= "2.5" else {}
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")  # of sizes that become constants, as they should
        torch.onnx.register_custom_op_symbolic("aten::mT", transposed, traced.OPSET)
        torch.onnx.export(
            network,
            (scan,),
            written,  # type: ignore[arg-type]
            input_names=["scan"],
            dynamic_axes={"scan": {0: "points"}},
            opset_version=traced.OPSET,
            **options,
        )
    model = onnx.load_from_string(written.getvalue())
    model.functions.extend(map(onnx.parser.parse_function, traced.FUNCTIONS))
    return onnx.inliner.inline_local_functions(model)


def _over_a_batch(single: Any, columns: int, classes: int) -> Any:
    """Scanning over the batch keeps its size free, and memory that of one cloud."""
    from onnx import TensorProto, checker, helper

    precision = single.graph.input[0].type.tensor_type.elem_type
    outputs = [
        helper.make_tensor_value_info("logits", TensorProto.FLOAT, ["batch", classes]),
        helper.make_tensor_value_info("novelty", TensorProto.FLOAT, ["batch"]),
        helper.make_tensor_value_info("unknown", TensorProto.BOOL, ["batch"]),
    ][: len(single.graph.output)]
    names = [output.name for output in outputs]
    graph = helper.make_graph(
        [helper.make_node("Scan", ["points"], names, body=single.graph, num_scan_inputs=1)],
        "adaptpoint",
        [helper.make_tensor_value_info("points", precision, ["batch", "points", columns])],
        outputs,
    )
    model = helper.make_model(
        graph,
        producer_name="adaptpoint",
        ir_version=single.ir_version,
        opset_imports=[helper.make_opsetid("", traced.OPSET)],
    )
    checker.check_model(model)
    return model


def _differences(
    serialized: bytes, inferencer: PointCloudInferencer, batches: list[Tensor], up_axis: str
) -> tuple[float, float]:
    """The largest between onnxruntime and PyTorch: in a class's score, and in novelty."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # a pool's threads spin while they wait
    session = onnxruntime.InferenceSession(serialized, options, providers=["CPUExecutionProvider"])
    scores, novelties = [], [torch.zeros(())]
    for scans in batches:
        logits, *others = map(torch.from_numpy, session.run(None, {"points": scans.numpy()}))
        outputs = inferencer.outputs(inferencer.sample_with_inputs(scans, up_axis)[1])
        for row, ours in enumerate(outputs):
            pair = torch.stack([logits[row], ours["logits"]])
            if others:
                novelty = torch.stack([others[0][row], ours["novelty"]])
                novelties.append(novelty.diff().abs()[0] / novelty[1].abs().clamp_min(1))
                # The check shapes are unknown to most models, and faded scores always agree.
                calibration: Any = inferencer.model.calibration
                pair = pair * calibration.temperature_at(novelty)[:, None]
            scores.append(pair.softmax(1).diff(dim=0).abs().max())
    return torch.stack(scores).max().item(), torch.stack(novelties).max().item()
