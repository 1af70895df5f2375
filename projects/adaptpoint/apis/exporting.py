"""A classifier and all of its preprocessing as one ONNX graph."""

import io
import json
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ..catalog import checkpoint_path
from ..datasets import SyntheticShapes
from ..errors import InputError, require
from ..geometry.scans import y_up
from ..io.files import PathLike, replacing
from ..ops import traced
from .inference import PointCloudInferencer

_TOLERANCE = 0.02  # in a class's score: a near-tie among neighbours may fall either way


class _OneScan(nn.Module):
    def __init__(self, inferencer: PointCloudInferencer, up_axis: str) -> None:
        super().__init__()
        self.model, self.sample, self.up_axis = inferencer.model, inferencer.sample, up_axis

    def forward(self, scan: Tensor) -> Tensor:
        scan = scan[scan.isfinite().all(1)]
        batch = self.model.data_preprocessor({"points": self.sample(scan[None], self.up_axis).xyz})
        return self.model.assess(batch).logits[0]


def export(checkpoint: PathLike, out: PathLike, up_axis: str | None = None) -> float:
    """Write a graph from raw (batch, points, 3) scans to (batch, classes) logits.

    It is written only if onnxruntime agrees with PyTorch.

    Args:
        checkpoint: A classifier's, or the name of shipped weights.
        out: The ONNX file.
        up_axis: That of the scans that it will get; by default that of the training data.

    Returns:
        The largest difference between the two in a class's score.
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
    sizes = (inferencer.num_points * 2 // 3, inferencer.num_points, 5 * inferencer.num_points)
    scans = [y_up(SyntheticShapes("test", 1, size).clouds["points"][:2], up_axis) for size in sizes]
    try:
        model = _over_a_batch(
            _trace(_OneScan(inferencer, up_axis).eval(), scans[1][0]),
            len(inferencer.metainfo["classes"]),
        )
    except (RuntimeError, TypeError) as error:
        raise InputError(
            f"{checkpoint}: {name} cannot be exported: {str(error).splitlines()[0]}"
        ) from error
    for key, value in (
        ("classes", json.dumps(inferencer.metainfo["classes"])),
        ("up_axis", up_axis),
    ):
        model.metadata_props.add(key=key, value=value)
    serialized = model.SerializeToString()
    difference = _largest_difference(serialized, inferencer, scans, up_axis)
    require(
        difference <= _TOLERANCE,
        f"{checkpoint}: the export's scores differ by {difference:.3f}; nothing was written",
    )
    with replacing(out) as scratch:
        scratch.write_bytes(serialized)
    return difference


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


def _over_a_batch(single: Any, classes: int) -> Any:
    """Scanning over the batch keeps its size free, and memory that of one cloud."""
    from onnx import TensorProto, checker, helper

    graph = helper.make_graph(
        [helper.make_node("Scan", ["points"], ["logits"], body=single.graph, num_scan_inputs=1)],
        "adaptpoint",
        [helper.make_tensor_value_info("points", TensorProto.FLOAT, ["batch", "points", 3])],
        [helper.make_tensor_value_info("logits", TensorProto.FLOAT, ["batch", classes])],
    )
    model = helper.make_model(
        graph,
        producer_name="adaptpoint",
        ir_version=single.ir_version,
        opset_imports=[helper.make_opsetid("", traced.OPSET)],
    )
    checker.check_model(model)
    return model


def _largest_difference(
    serialized: bytes, inferencer: PointCloudInferencer, scans: list[Tensor], up_axis: str
) -> float:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # a pool's threads spin while they wait
    session = onnxruntime.InferenceSession(serialized, options, providers=["CPUExecutionProvider"])
    differences = []
    for batch in scans:
        theirs = torch.from_numpy(session.run(None, {"points": batch.numpy()})[0])
        ours = inferencer.forward(inferencer.sample(batch, up_axis).xyz)
        differences.append((theirs.softmax(1) - ours.softmax(1)).abs().max().item())
    return float(np.max(differences))
