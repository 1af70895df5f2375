"""Three axis-aligned planes of features, which together describe a box of space.

The planes xz, xy and yz, of R × R cells each, are stored as the rows of one (B, 3R², C) tensor.
"""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ... import ops

SIDE = 1.1  # of the box, which is centred on the origin
_AXES = [0, 2, 0, 1, 1, 2]


def _projected(xyz: Tensor) -> Tensor:
    """(B, N, 3, 2): where (B, N, 3) points lie on each plane, from 0 to just under 1."""
    shares = (xyz / SIDE + 0.5).clamp(0, 1 - 1e-5)
    return torch.stack([shares[..., axis] for axis in _AXES], 2).unflatten(2, (3, 2))


def _rows(cells: Tensor, resolution: int) -> Tensor:
    planes = torch.arange(3, device=cells.device)
    return (planes * resolution + cells[..., 0]) * resolution + cells[..., 1]


class Cells:
    """Pools the (B, N, C) features of (B, N, 3) points in the cells that they fall into."""

    def __init__(self, xyz: Tensor, resolution: int) -> None:
        self.shape = len(xyz), 3 * resolution**2
        rows = _rows((_projected(xyz.detach()) * resolution).long(), resolution)
        clouds = torch.arange(len(xyz), device=xyz.device)[:, None, None]
        # Most cells are empty, so the pooling is done among the others alone.
        self.used, self.index, self.counts = (
            (rows + clouds * self.shape[1])
            .flatten()
            .unique(return_inverse=True, return_counts=True)
        )

    def _on_each_plane(self, features: Tensor) -> Tensor:
        return features[:, :, None].expand(-1, -1, 3, -1).flatten(0, 2)

    def maxima(self, features: Tensor) -> Tensor:
        """(B, N, C): for each point, the sum of the maxima of its three cells."""
        values = self._on_each_plane(features)
        lowest = values.new_full((len(self.used), values.shape[1]), -torch.inf)
        maxima = lowest.scatter_reduce(0, self.index[:, None].expand_as(values), values, "amax")
        return maxima.index_select(0, self.index).view(*features.shape[:2], 3, -1).sum(2)

    def planes(self, features: Tensor) -> Tensor:
        """The planes of the cells' means. An empty cell has zeros."""
        values = self._on_each_plane(features) / self.counts[self.index, None]
        blank = values.new_zeros(self.shape[0] * self.shape[1], values.shape[1])
        return blank.index_add_(0, self.used[self.index], values).unflatten(0, self.shape)


def sample_planes(planes: Tensor, xyz: Tensor, resolution: int) -> Tensor:
    """(B, M, C): the sum of the planes' bilinear samples at (B, M, 3) places."""
    places = _projected(xyz) * (resolution - 1)
    low = places.detach().floor()
    u, v = (places - low).unbind(3)
    first, both = _rows(low.long(), resolution), u * v
    corners = torch.cat([first, first + 1, first + resolution, first + resolution + 1], 2)
    return ops.neighbor_sum(
        planes, corners, torch.cat([1 - u - v + both, v - both, u - both, both], 2)
    )


def _two_convolutions(in_channels: int, width: int) -> nn.Sequential:
    first, second = (nn.Conv2d(channels, width, 3, padding=1) for channels in (in_channels, width))
    for layer in (first, second):
        nn.init.kaiming_normal_(layer.weight)
    return nn.Sequential(first, nn.ReLU(inplace=True), second, nn.ReLU(inplace=True))


class PlaneUNet(nn.Module):
    """One U-Net that refines each of the planes.

    Args:
        channels: The planes' width, in and out.
        filters: The width at full resolution, which doubles at each lower one.
        depth: The number of resolutions.
    """

    def __init__(self, channels: int, filters: int, depth: int) -> None:
        super().__init__()
        widths = [filters * 2**level for level in range(depth)]
        rising = list(pairwise(reversed(widths)))
        self.down = nn.ModuleList(map(_two_convolutions, [channels, *widths], widths))
        self.enlarge = nn.ModuleList(
            nn.ConvTranspose2d(wide, narrow, 2, 2) for wide, narrow in rising
        )
        self.up = nn.ModuleList(_two_convolutions(2 * narrow, narrow) for _, narrow in rising)
        self.output = nn.Conv2d(filters, channels, 1)

    def forward(self, planes: Tensor, resolution: int) -> Tensor:
        images = planes.reshape(-1, resolution, resolution, planes.shape[2]).permute(0, 3, 1, 2)
        skips = [self.down[0](images)]
        for block in self.down[1:]:
            skips.append(block(F.max_pool2d(skips[-1], 2)))
        images = skips.pop()
        for enlarge, block in zip(self.enlarge, self.up, strict=True):
            images = block(torch.cat([enlarge(images), skips.pop()], 1))
        return self.output(images).permute(0, 2, 3, 1).reshape(planes.shape)
