"""From a segmenter's logits on a sample to scores for every point of a scan.

Prediction and the exported graph both run this, so all of it can be traced.
"""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from .. import ops
from ..batch import Batch
from ..models import TaskModel

NO_PART = -1  # of a row without a position
_ROWS = "rows_in_scan"
_FARTHEST = 1e4  # in sizes of the sample: keeps a stray's squared distance within float32
_POINTS_AT_ONCE = 2**18


class PartScorer:
    """Scores the parts of one category, and no others.

    Args:
        model: A segmenter.
        metainfo: That of the dataset that it was trained on.

    Attributes:
        names: Each category's part names.
        labels: What the training files call each of those parts, or else its index.
    """

    def __init__(self, model: TaskModel, metainfo: Mapping[str, Any]) -> None:
        owners = metainfo["part_owners"]
        owned = [
            [part for part, owner in enumerate(owners) if owner == category]
            for category in range(len(metainfo["classes"]))
        ]
        self.model, labels = model, metainfo.get("part_labels")
        self.names = [[metainfo["parts"][part] for part in parts] for parts in owned]
        self.labels: list[list[int | str]] = [
            [labels[part] if labels else n for n, part in enumerate(parts)] for parts in owned
        ]
        self.most_parts = max(map(len, owned))
        padded = [parts + [NO_PART] * (self.most_parts - len(parts)) for parts in owned]
        self._candidates = torch.tensor(padded)

    def on_samples(self, batch: Batch, rows: Tensor) -> tuple[Tensor, Tensor]:
        """Run the model.

        Args:
            batch: B sampled clouds of M points, with their category as `label`.
            rows: (B, M), where each point is in its scan.

        Returns:
            The (B, M, most_parts) probabilities, which are 0 past a category's last part, and the
            `rows` that they are for, since preprocessing may select points.
        """
        candidates = self._candidates.index_select(0, batch["label"])[:, None]
        batch = self.model.data_preprocessor(batch | {_ROWS: rows, "point_keys": (_ROWS,)})
        logits = self.model.logits(batch).cpu()
        logits = logits.gather(2, candidates.clamp_min(0).expand(-1, logits.shape[1], -1))
        return logits.masked_fill(candidates == NO_PART, -torch.inf).softmax(2), batch[_ROWS].cpu()


def spread(scores: Tensor, sampled: Tensor, xyz: Tensor) -> Tensor:
    """Each point's scores, interpolated from the three nearest sampled points.

    Args:
        scores: (M, P), of the sampled points.
        sampled: Their (M, 3) positions, in the scan's units.
        xyz: (N, 3) finite positions, however far from those.

    Returns:
        (N, P). A sampled point keeps its own.
    """
    sampled = sampled.double()
    center = sampled.mean(0)
    size = (sampled - center).abs().max()

    def local(positions: Tensor) -> Tensor:
        return ((positions.double() - center) / size).clamp(-_FARTHEST, _FARTHEST).float()[None]

    return ops.interpolate(scores[None], local(sampled), local(xyz))[0]


def likeliest_parts(scores: Tensor, sampled: Tensor, xyz: Tensor) -> Tensor:
    """The (N,) arg-max of `spread`, which never holds the scores of all of a large scan."""
    pieces = xyz.split(_POINTS_AT_ONCE)
    return torch.cat([spread(scores, sampled, some).argmax(1) for some in pieces])
