from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn

from ... import ops
from ...errors import require
from ...extras import import_extra
from ...registry import MODELS
from ..initialization import InitConfig
from ..layers import Dense, Level
from .base import Backbone, Encoding


def _spconv() -> Any:
    return import_extra("spconv.pytorch", "The sparse backbone")


class SparseLayer(nn.Module):
    """A convolution and norm: 3 × 3 × 3 on the same voxels, or with no `grid` 2 × 2 × 2 down."""

    def __init__(self, in_channels: int, out_channels: int, grid: str | None = None) -> None:
        super().__init__()
        spconv = _spconv()
        # Only the native algorithm runs on a CPU, or passes gradient in evaluation mode.
        options = {"bias": False, "algo": spconv.ConvAlgo.Native}
        if grid is None:
            self.convolution = spconv.SparseConv3d(in_channels, out_channels, 2, 2, **options)
        else:
            self.convolution = spconv.SubMConv3d(
                in_channels, out_channels, 3, indice_key=grid, **options
            )
        self.norm = nn.BatchNorm1d(out_channels)

    def forward(self, voxels: Any, shortcut: Tensor | float = 0) -> Any:
        voxels = self.convolution(voxels)
        return voxels.replace_feature((self.norm(voxels.features) + shortcut).relu())


class SparseResidual(nn.Module):
    """Two `SparseLayer`s of one `width` on the voxels named `grid`, with a shortcut."""

    def __init__(self, width: int, grid: str) -> None:
        super().__init__()
        self.first, self.second = SparseLayer(width, width, grid), SparseLayer(width, width, grid)

    def forward(self, voxels: Any) -> Any:
        return self.second(self.first(voxels), voxels.features)


@MODELS.register_module()
class SparseResNet(Backbone):
    """A residual network on sparse voxels, through spconv. Each later stage halves the grid.

    A voxel starts as the mean embedding of its points' positions and offsets within it, so
    gradient reaches the points.

    Args:
        in_channels: The width of a point, xyz included.
        widths: Those of the stages.
        voxel_size: The side of the finest voxels, in the cloud's units.
        init_cfg: As in `Backbone`.
    """

    exportable = False

    def __init__(
        self,
        in_channels: int = 3,
        widths: Sequence[int] = (32, 64, 128, 256),
        voxel_size: float = 0.06,
        init_cfg: InitConfig = None,
    ) -> None:
        super().__init__(in_channels, 2 * widths[-1], [2 * widths[0]], init_cfg=init_cfg)
        require(voxel_size > 0, f"voxel_size must be positive, not {voxel_size}")
        self.embedding = Dense(in_channels + 3, widths[0])
        self.finest = SparseResidual(widths[0], "finest")
        self.stages = nn.Sequential(
            *(
                nn.Sequential(SparseLayer(a, b), SparseResidual(b, f"stage{n}"))
                for n, (a, b) in enumerate(pairwise(widths))
            )
        )
        self.voxel_size = voxel_size

    def encode(self, cloud: Tensor) -> Encoding:
        with ops.without_autocast(cloud):  # spconv has no bfloat16
            scaled = cloud[..., :3] / self.voxel_size
            cells = scaled.detach().floor()
            embedded = self.embedding(torch.cat([cloud, scaled - cells - 0.5], -1))
            voxels, homes = self._voxelize(cells.long(), embedded)
            finest = self.finest(voxels)
            top = self.stages(finest)
        owners = top.indices[:, :1].long().expand_as(top.features)
        blank = top.features.new_zeros(len(cloud), top.features.shape[1])
        pooled = [
            blank.scatter_reduce(0, owners, top.features, how, include_self=False)
            for how in ("amax", "mean")
        ]
        features = torch.cat(
            [embedded, finest.features.index_select(0, homes).view_as(embedded)], -1
        )
        return Encoding(torch.cat(pooled, 1), [Level(cloud[..., :3], features)])

    def _voxelize(self, cells: Tensor, features: Tensor) -> tuple[Any, Tensor]:
        """The sparse tensor, and each point's row in it."""
        # Shifting by whole coarsest voxels keeps a cloud's result apart from its batch.
        stride = 2 ** len(self.stages)
        cells = cells - cells.amin(1, keepdim=True) // stride * stride
        side = (int(cells.max()) // stride + 1) * stride
        require(
            len(cells) * side**3 < 2**31,
            f"the clouds span {side} voxels of {self.voxel_size}, too many; "
            "normalise them or enlarge voxel_size",
        )
        places = cells.new_tensor([side**3, side**2, side, 1])
        cloud_numbers = torch.arange(len(cells), device=cells.device)[:, None]
        keys = cloud_numbers * places[0] + (cells * places[1:]).sum(2)
        keys, homes, counts = keys.flatten().unique(return_inverse=True, return_counts=True)
        sums = features.new_zeros(len(keys), features.shape[2]).index_add(
            0, homes, features.flatten(0, 1)
        )
        indices = keys[:, None] // places
        indices[:, 1:] %= side
        voxels = _spconv().SparseConvTensor(
            sums / counts[:, None], indices.int().contiguous(), [side] * 3, len(cells)
        )
        return voxels, homes
