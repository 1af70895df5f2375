"""The attention layers of PCT, GDANet and RPC."""

import torch
from torch import Tensor, nn

from ... import ops
from .dense import NO_ACTIVATION, Dense, Linear

_PAIRS_AT_ONCE = 2**20  # on a CPU, N × N matrices are taken a few at a time, to stay in cache


def _few_clouds(features: Tensor) -> int:
    return max(1, _PAIRS_AT_ONCE // features.shape[1] ** 2) if features.is_cpu else len(features)


class OffsetAttention(nn.Module):
    """Self-attention whose output is transformed as an offset from the input (Guo et al. 2021).

    Args:
        width: That of its (B, N, width) input and output.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.query = Linear(width, width // 4, bias=False)  # the key too
        self.value = Linear(width, width)
        self.offset = Dense(width, width, bias=True)

    def forward(self, features: Tensor) -> Tensor:
        attended = ops.offset_attention(self.query(features), self.value(features))
        return features + self.offset(features - attended)


class CrossAttention(nn.Module):
    """Residual attention to a set of features, without a softmax. It starts as the identity.

    Args:
        width: That of the (B, N, width) features, the (B, M, width) set and the output.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.query, self.key, self.value = (Linear(width, width // 2) for _ in range(3))
        self.output = Dense(width // 2, width, NO_ACTIVATION, bias=True)
        nn.init.zeros_(self.output.norm.weight)

    def forward(self, features: Tensor, others: Tensor) -> Tensor:
        # With no softmax between them, keys and values can be multiplied first.
        summary = self.key(others).mT @ self.value(others) / others.shape[1]
        return features + self.output(self.query(features) @ summary)


class SharpGentleAttention(nn.Module):
    """Attends to the points whose features vary most from their neighbours', and to those that vary
    least (Xu et al. 2021): (B, N, width) to (B, N, 2 · width).

    Args:
        width: That of the input.
        count: The number of points in each of the two sets.
    """

    NEIGHBORS = 64
    _REACH = 0.2

    def __init__(self, width: int, count: int = 256) -> None:
        super().__init__()
        self.sharp, self.gentle, self.count = CrossAttention(width), CrossAttention(width), count

    def forward(self, features: Tensor) -> Tensor:
        with torch.no_grad(), ops.without_autocast(features):
            order = ops.argsort(self._variation(ops.full_precision(features)))
        sharp = ops.gather(features, order[:, -self.count :])
        gentle = ops.gather(features, order[:, : self.count])
        return torch.cat([self.sharp(features, sharp), self.gentle(features, gentle)], -1)

    def _variation(self, features: Tensor) -> Tensor:
        """How far each feature is from the weighted sum of its neighbours'."""
        squared, index = ops.knn(features, features, self.NEIGHBORS)
        weights = self._affinity(squared)
        if features.is_cpu and not weights[..., -1].any():  # the nearest hold all that is in reach
            totals = weights.sum(2)
        else:
            totals = torch.cat(
                [self._total_affinity(few) for few in features.split(_few_clouds(features))]
            )
        shares = weights[..., 1:] / totals.clamp_min(1)[..., None]
        return (features - ops.neighbor_sum(features, index[..., 1:], shares)).square().sum(2)

    def _total_affinity(self, features: Tensor) -> Tensor:
        norms = features.square().sum(2, keepdim=True)
        return self._affinity(
            ops.matmul(-2 * features, features.mT).add_(norms).add_(norms.mT)
        ).sum(2)

    def _affinity(self, squared: Tensor) -> Tensor:
        return (squared.clamp_max(1) / -4).exp_().masked_fill_(squared >= self._REACH**2, 0)
