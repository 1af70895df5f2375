from collections.abc import Sequence

import torch
from torch import Tensor, nn

from ... import ops
from .dense import RELU, dense_stack, unstack
from .edges import pool_cloud


class TNet(nn.Module):
    """Predicts a (B, size, size) matrix from (B, N, channels[0]) features (Qi et al. 2017).

    Args:
        channels: The input's width, then those of the per-point layers before the 1024-wide one.
        size: The matrix's side.
        slope, bias: As in `Dense`.
        residual: Whether the identity is added to the matrix. If not, that starts as the identity.
    """

    def __init__(
        self,
        channels: Sequence[int],
        size: int,
        slope: float = RELU,
        bias: bool = True,
        residual: bool = True,
    ) -> None:
        super().__init__()
        self.points = dense_stack([*channels, 1024], slope, bias)
        self.hidden = dense_stack([1024, 512, 256], slope, bias)
        self.output = nn.Linear(256, size * size)
        self.size, self.residual = size, residual
        if not residual:
            nn.init.zeros_(self.output.weight)
            nn.init.eye_(self.output.bias.view(size, size))

    def forward(self, features: Tensor) -> Tensor:
        entries = self.output(self.hidden(pool_cloud(unstack(self.points), features)))
        matrix = entries.unflatten(1, (self.size, self.size))
        return matrix + torch.eye(self.size, device=matrix.device) if self.residual else matrix


def align_xyz(cloud: Tensor, matrix: Tensor) -> Tensor:
    """Multiply a cloud's xyz, in full precision. Its other channels pass through."""
    with ops.without_autocast(cloud):
        return torch.cat([cloud[..., :3] @ matrix.to(cloud.dtype), cloud[..., 3:]], -1)
