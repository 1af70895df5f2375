from abc import abstractmethod
from typing import Any

from mmcv.transforms import BaseTransform

from ..batch import Batch
from .forms import as_batch, is_bare, like_input


class CloudTransform(BaseTransform):
    """A step written once, for a batch on any device.

    It can be called on a batch, on one sample of a dataset pipeline, or on a bare (B, N, 3 + C) or
    (N, 3 + C) cloud, as tensors, NumPy arrays or mmdet3d points, and answers in the same form. The
    input is left as it was. Randomness comes from torch's global generator.
    """

    @abstractmethod
    def apply(self, batch: Batch) -> Batch:
        """A new batch from one of tensors, whose `points` are (B, N, 3 + C).

        Change it through the functions of `adaptpoint.batch`, so that labels, declared keys and
        directions follow the points.
        """

    def transform(self, results: Any) -> Any:
        if is_bare(results):
            return self.transform({"points": results})["points"]
        return like_input(self.apply(as_batch(results, type(self).__name__)), results)

    def __repr__(self) -> str:
        options = ", ".join(f"{name}={value!r}" for name, value in vars(self).items())
        return f"{type(self).__name__}({options})"
