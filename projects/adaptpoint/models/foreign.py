"""Any `nn.Module` from clouds to logits, seen as a task model."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from ..batch import Batch
from ..errors import require
from ..pipelines import Steps
from .preprocessor import CloudPreprocessor
from .task import TaskModel


class ForeignModel(TaskModel):
    """For scoring and profiling. It has no loss.

    Args:
        network: Maps (B, N, 3) clouds to logits. Of a tuple the first entry counts, and of a dict
            its "logits".
        segments: Whether it also gets the (B,) categories, and gives logits for each point.
        channels_first: Whether it takes (B, 3, N).
        transforms: Preprocessing.
        metainfo: That of the dataset which its logits must fit, if there is one.
    """

    def __init__(
        self,
        network: nn.Module,
        segments: bool = False,
        channels_first: bool = False,
        transforms: Steps = (),
        metainfo: Mapping[str, Any] | None = None,
    ) -> None:
        device = next(network.parameters(), torch.empty(0)).device
        super().__init__(CloudPreprocessor(test_transforms=transforms).to(device))
        self.network, self.metainfo = network, metainfo
        self.segments, self.channels_first = segments, channels_first

    def logits(self, batch: Batch) -> Tensor:
        points = batch["points"].mT if self.channels_first else batch["points"]
        points = points.clone(memory_format=torch.contiguous_format)  # the module may write to it
        output = self.network(points, batch["label"]) if self.segments else self.network(points)
        if isinstance(output, tuple | list) and output:
            output = output[0]
        elif isinstance(output, Mapping):
            output = output.get("logits", output)
        name = type(self.network).__name__
        require(
            isinstance(output, Tensor), f"{name} must return logits, not a {type(output).__name__}"
        )
        if self.metainfo is not None:
            clouds, size, _ = batch["points"].shape
            kind, rows = ("parts", (clouds, size)) if self.segments else ("classes", (clouds,))
            shape = (*rows, len(self.metainfo[kind]))
            require(
                output.shape == shape,
                f"{name} returns logits of shape {tuple(output.shape)}, but "
                f"{self.metainfo['name']} has {shape[-1]} {kind}, so they must have shape {shape}",
            )
        return output

    def predict(self, batch: Batch) -> list[dict[str, Tensor]]:
        predictions = super().predict(batch)
        if not self.segments or "part" not in batch:
            return predictions
        pairs = zip(predictions, batch["part"], strict=True)
        return [prediction | {"part": parts} for prediction, parts in pairs]


@contextmanager
def evaluating(network: nn.Module) -> Iterator[None]:
    """Evaluation mode for the length of the block. Then each module has its own mode again."""
    modes = {module: module.training for module in network.modules()}
    try:
        network.eval()
        yield
    finally:
        for module, training in modes.items():
            module.training = training
