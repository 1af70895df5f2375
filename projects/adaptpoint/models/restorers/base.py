from typing import Any

from torch import Tensor

from ...batch import Batch, xyz_of
from ...ops import knn
from ..published import Layout
from ..task import TaskModel

_COVERAGE_WEIGHT = 4  # at 1 the new points gather in clumps, which classifiers misread


class Restorer(TaskModel):
    """The network of a defence. It learns from shapes alone, and names no class.

    Its `predict` gives each cloud's scores, which `MeanScores` averages.
    """

    defense: str  # the name of the defence that takes its weights

    def published_layouts(self) -> list[Layout]:
        return []


class PointRestorer(Restorer):
    """Maps clouds in the unit ball to new points on their surfaces. Its loss is Chamfer's."""

    upsampling = 1  # the points that it gives for each one that it is given

    def restore(self, xyz: Tensor) -> Tensor:
        """(B, M, 3) points for (B, N, 3) ones."""
        raise NotImplementedError

    def logits(self, batch: Batch) -> Tensor:
        return self.restore(xyz_of(batch))

    def losses(self, batch: Batch, smoothed: bool = True) -> Tensor:
        """The root-mean-square Chamfer distances of both directions, weighted."""
        straying, missing = (squared.mean(1).sqrt() for squared in self._gaps(batch))
        return straying + _COVERAGE_WEIGHT * missing

    def predict(self, batch: Batch) -> list[dict[str, Any]]:
        straying, missing = (squared.sqrt().mean(1) for squared in self._gaps(batch))
        return [{"chamfer_distance": distance} for distance in (straying + missing) / 2]

    def _gaps(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Squared distances: from each new point to the cloud, and from its own to those."""
        xyz = xyz_of(batch)
        restored = self.restore(xyz[:, : xyz.shape[1] // self.upsampling]).float()
        return knn(xyz, restored, 1)[0][..., 0], knn(restored, xyz, 1)[0][..., 0]
