"""SimpleView (Goyal et al. 2021): a small ResNet on six depth images of the cloud."""

from itertools import pairwise

import torch
from torch import Tensor, nn

from ...errors import require
from ...registry import MODELS
from ..initialization import InitConfig
from ..layers import NO_ACTIVATION, Norm
from ..published import Layout, Rule, rules
from .base import Backbone, Encoding

_VIEWS = 6
_CAMERA_DISTANCE = 1.4
_NEAREST_DEPTH = 1e-6


def depth_images(xyz: Tensor, resolution: int) -> Tensor:
    """Perspective views of (B, N, 3) clouds along the axes, as (B, 6, resolution, resolution).

    A pixel holds the harmonic mean of its points' depths, which passes gradient, or else 0.
    """
    x, y, z = xyz.unbind(2)
    down = torch.stack([-y, -y, -y, -y, -z, z], 1)
    across = torch.stack([x, -z, -x, z, x, x], 1)
    depth = torch.stack([z, x, -z, -x, -y, y], 1) + _CAMERA_DISTANCE
    in_front = depth > _NEAREST_DEPTH
    depth = depth.clamp_min(_NEAREST_DEPTH)
    rows, columns = (
        ((side / depth + 1).detach() * (resolution / 2) - 0.5).ceil() for side in (down, across)
    )
    in_frame = (rows >= 0) & (rows < resolution) & (columns >= 0) & (columns < resolution)
    seen = in_front & in_frame
    pixels = (rows * resolution + columns).where(seen, 0).long()
    blank = depth.new_zeros(depth.shape[0], _VIEWS, resolution**2)
    counts = blank.scatter_add(2, pixels, seen.to(depth.dtype))
    inverse_sums = blank.scatter_add(2, pixels, (1 / depth).where(seen, 0))
    images = counts / inverse_sums.where(counts > 0, 1)
    return images.view(-1, _VIEWS, resolution, resolution)


def _convolution(in_channels: int, out_channels: int, size: int, stride: int = 1) -> nn.Sequential:
    """With its batch norm."""
    convolution = nn.Conv2d(in_channels, out_channels, size, stride, size // 2, bias=False)
    nn.init.kaiming_normal_(convolution.weight, mode="fan_out")
    return nn.Sequential(convolution, nn.BatchNorm2d(out_channels))


class BasicBlock(nn.Module):
    """ResNet's, on (B, in_channels, H, W) images. If it widens them, it halves H and W."""

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        self.widens = out_channels != in_channels
        self.first = _convolution(in_channels, out_channels, 3, 2 if self.widens else 1)
        self.second = _convolution(out_channels, out_channels, 3)
        if self.widens:
            self.shortcut = _convolution(in_channels, out_channels, 1)
        nn.init.zeros_(self.second.get_parameter("1.weight"))  # it starts as its shortcut

    def forward(self, images: Tensor) -> Tensor:
        # With AVX2, the gradient of a narrow, strided 1 × 1 convolution corrupts torch's memory.
        shortcut = self.shortcut(images[:, :, ::2, ::2]) if self.widens else images
        return self.second(self.first(images).relu_()).add_(shortcut).relu_()


@MODELS.register_module()
class SimpleView(Backbone):
    """One ResNet-18 on each of six `depth_images`. The pooled features are theirs, view by view.

    It has no levels, and reads only xyz, which should lie in the unit ball.

    Args:
        in_channels: The width of a point, xyz included.
        width: That of the ResNet's first stage. Each of the other three doubles it.
        resolution: The side of an image, in pixels.
        dropout: The rate on the pooled features.
        init_cfg: As in `Backbone`.
    """

    def __init__(
        self,
        in_channels: int = 3,
        width: int = 16,
        resolution: int = 128,
        dropout: float = 0.5,
        init_cfg: InitConfig = None,
    ) -> None:
        require(resolution > 0, f"resolution must be positive, not {resolution}")
        widths = [width * 2**stage for stage in range(4)]
        super().__init__(in_channels, _VIEWS * widths[-1], init_cfg=init_cfg)
        self.stem = _convolution(1, width, 3)
        self.stages = nn.Sequential(
            *(
                nn.Sequential(BasicBlock(narrow, wide), BasicBlock(wide, wide))
                for narrow, wide in pairwise([width, *widths])
            )
        )
        self.summary = nn.Sequential(Norm(widths[-1], NO_ACTIVATION), nn.Dropout(dropout))
        self.resolution = resolution

    def encode(self, cloud: Tensor) -> Encoding:
        images = depth_images(cloud[..., :3], self.resolution).flatten(0, 1)
        # In this order of axes in memory, the convolutions need no reordering.
        features = self.stages(self.stem(images[..., None].permute(0, 3, 1, 2)).relu_())
        return Encoding(self.summary(features.mean((2, 3))).reshape(-1, self.out_channels))

    def published_layouts(self) -> list[Layout]:
        names = {"conv1": "first.0", "bn1": "first.1", "conv2": "second.0", "bn2": "second.1"}
        names |= {"downsample.0": "shortcut.0", "downsample.1": "shortcut.1"}
        found = [
            Rule(r"img_model\.([01])", "backbone.stem.{0}"),
            Rule(r"final_fc\.model\.0\.bn", "backbone.summary.0.norm"),
            *rules.dense(r"final_fc\.model\.3", r"final_fc\.model\.4", "head.hidden.0"),
            Rule(r"final_fc\.model\.7", "head.output"),
        ]
        for stage in range(4):
            block = rules.renamed(names, f"backbone.stages.{stage}.{{0}}")
            found += rules.under(rf"img_model\.{stage + 3}\.(\d)\.", block)
        return [Layout("ModelNet-C", found)]
