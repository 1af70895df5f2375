"""From a module that takes one scan to an ONNX graph that takes a batch of them."""

import io
import warnings
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from ..ops import traced


class Port(NamedTuple):
    """An input or output, as it is for one scan."""

    dtype: type
    shape: Sequence[int | str] = ()  # a name stands for a free size


def batched_graph(
    network: nn.Module,
    example: Sequence[Tensor],
    inputs: Mapping[str, Port],
    outputs: Mapping[str, Port],
) -> Any:
    """Trace a network, and scan it over a batch: so its size is free, and memory that of one cloud.

    Args:
        network: Its first input is a scan, of any number of rows.
        example: Its inputs.
        inputs, outputs: What the graph calls them, in order.

    Returns:
        A checked `onnx.ModelProto`.
    """
    from onnx import checker, helper

    def described(ports: Mapping[str, Port]) -> list[Any]:
        return [
            helper.make_tensor_value_info(
                name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), ["batch", *shape]
            )
            for name, (dtype, shape) in ports.items()
        ]

    single = _trace(network, example)
    scan = helper.make_node(
        "Scan", list(inputs), list(outputs), body=single.graph, num_scan_inputs=len(inputs)
    )
    model = helper.make_model(
        helper.make_graph([scan], "adaptpoint", described(inputs), described(outputs)),
        producer_name="adaptpoint",
        ir_version=single.ir_version,
        opset_imports=[helper.make_opsetid("", traced.OPSET)],
    )
    checker.check_model(model)
    return model


def _trace(network: nn.Module, example: Sequence[Tensor]) -> Any:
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
            tuple(example),
            written,  # type: ignore[arg-type]
            input_names=["scan", *(f"scan_input{n}" for n in range(1, len(example)))],
            dynamic_axes={"scan": {0: "points"}},
            opset_version=traced.OPSET,
            **options,
        )
    model = onnx.load_from_string(written.getvalue())
    model.functions.extend(map(onnx.parser.parse_function, traced.FUNCTIONS))
    return onnx.inliner.inline_local_functions(model)


def run_graph(serialized: bytes, feeds: Sequence[Mapping[str, Tensor]]) -> list[list[Tensor]]:
    """onnxruntime's outputs for each of the feeds."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # a pool's threads spin while they wait
    session = onnxruntime.InferenceSession(serialized, options, providers=["CPUExecutionProvider"])
    arrays = ({name: values.numpy() for name, values in feed.items()} for feed in feeds)
    return [list(map(torch.from_numpy, session.run(None, feed))) for feed in arrays]
