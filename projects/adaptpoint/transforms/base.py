from abc import abstractmethod
from typing import Any

import numpy as np
import torch
from mmcv.transforms import BaseTransform
from torch import Tensor

from ..batch import POINT_LABELS, Batch
from ..errors import require


class CloudTransform(BaseTransform):
    """A step written once, for a batch on any device.

    It can be called on a batch, on one sample of a dataset pipeline, or on a bare (B, N, 3 + C) or
    (N, 3 + C) cloud, as tensors or NumPy arrays, and answers in the same form. The input is left
    as it was. Randomness comes from torch's global generator.
    """

    @abstractmethod
    def apply(self, batch: Batch) -> Batch: ...

    def transform(self, results: Any) -> Any:
        if isinstance(results, Tensor | np.ndarray):
            return self.transform({"points": results})["points"]
        points = results["points"]
        require(
            points.ndim in (2, 3) and points.shape[-1] >= 3 and 0 not in points.shape,
            f"{type(self).__name__} takes (points, 3 + C) or (batch, points, 3 + C) clouds, "
            f"not {tuple(points.shape)}",
        )
        if isinstance(points, Tensor) and points.ndim == 3 and points.is_floating_point():
            return self.apply(results)

        keys = [key for key in ("points", "label", *POINT_LABELS) if key in results]
        batch = {key: _as_tensor(results[key]) for key in keys}
        if not batch["points"].is_floating_point():
            batch["points"] = batch["points"].float()
        if points.ndim == 2:
            batch = {key: value[None] for key, value in batch.items()}
        batch = self.apply(batch)
        if points.ndim == 2:
            batch = {key: value[0] for key, value in batch.items()}
        if isinstance(points, np.ndarray):
            batch = {key: value.numpy() for key, value in batch.items()}
        return {**results, **batch}

    def __repr__(self) -> str:
        options = ", ".join(f"{name}={value!r}" for name, value in vars(self).items())
        return f"{type(self).__name__}({options})"


def _as_tensor(value: Any) -> Tensor:
    return value if isinstance(value, Tensor) else torch.from_numpy(np.array(value))
