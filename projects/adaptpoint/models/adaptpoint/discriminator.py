"""The network that tells clean clouds from imitated ones (section 3.2 of the paper)."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.parametrize import register_parametrization

from ... import ops
from ...errors import require
from ...registry import MODELS
from ..backbones import Backbone, Encoding
from ..backbones.base import build_backbone
from ..initialization import InitConfig, Initializable
from ..layers import Level, as_edges
from ..parts import Part
from ..published import Layout, Rule


class _SpectralNorm(nn.Module):
    """torch's parametrization, with its buffers' names, in a quarter of the launches."""

    _u: Tensor
    _v: Tensor

    def __init__(self, weight: Tensor) -> None:
        super().__init__()
        self.register_buffer("_u", F.normalize(torch.randn(weight.shape[0]), dim=0))
        self.register_buffer("_v", F.normalize(torch.randn(weight.shape[1]), dim=0))
        for _ in range(15):
            self(weight.detach())

    def forward(self, weight: Tensor) -> Tensor:
        return ops.spectrally_normalized(weight, self._u, self._v, iterate=self.training)

    def right_inverse(self, weight: Tensor) -> Tensor:
        return weight


def _spectral(in_channels: int, out_channels: int) -> Any:
    layer = nn.Linear(in_channels, out_channels)
    return register_parametrization(layer, "weight", _SpectralNorm(layer.weight))


@MODELS.register_module()
class SpectralPointNet(Backbone):
    """A PointNet with spectral normalisation and no batch norm, as in the released code.

    Args:
        in_channels: The width of a point, xyz included.
        init_cfg: As in `Backbone`.
        widths: Those of its three layers.
    """

    def __init__(
        self,
        in_channels: int = 3,
        init_cfg: InitConfig = None,
        widths: Sequence[int] = (64, 128, 1024),
    ) -> None:
        require(len(widths) == 3, f"SpectralPointNet needs three widths, not {widths}")
        super().__init__(in_channels, widths[2], widths[:1], init_cfg=init_cfg)
        layers = [_spectral(*sizes) for sizes in pairwise([in_channels, *widths])]
        self.first, self.second, self.last = layers

    def encode(self, cloud: Tensor) -> Encoding:
        features = self.first(cloud).relu_()
        hidden = ops.linear(features, self.second.weight, self.second.bias)
        # One neighbourhood that holds every point: only the max's winners get a backward pass.
        maxima, _, _ = ops.edge_mlp_max(*as_edges(hidden[:, None]), self.last.weight)
        return Encoding((maxima[:, 0] + self.last.bias).relu(), [Level(cloud[..., :3], features)])


@MODELS.register_module()
class Discriminator(Initializable):
    """Maps (B, N, 3) clouds to (B,) logits of being clean.

    Args:
        backbone: Any `Backbone`, or its config. By default `SpectralPointNet`.
        dropout: The rate after the head's two hidden layers.
        init_cfg: mmengine's description of the starting weights, which `init_weights` applies.
    """

    def __init__(
        self, backbone: Part | None = None, dropout: float = 0.4, init_cfg: InitConfig = None
    ) -> None:
        super().__init__(init_cfg)
        self.backbone = build_backbone(backbone or {"type": "SpectralPointNet"})
        self.head = nn.Sequential(
            *(_spectral(self.backbone.out_channels, 512), nn.ReLU(), nn.Dropout(dropout)),
            *(_spectral(512, 256), nn.ReLU(), nn.Dropout(dropout)),
            *(_spectral(256, 15), _spectral(15, 1)),
        )

    def forward(self, xyz: Tensor) -> Tensor:
        # Power iteration writes into float32 buffers, and the network is too small to gain.
        with ops.without_autocast(xyz):
            return self.head(self.backbone(xyz).pooled)[:, 0]

    def published_layouts(self) -> list[Layout]:
        """For the `discriminator` entry of the authors' checkpoints."""
        names = {
            r"sa1\.mlp_convs\.0": "backbone.first",
            r"sa1\.mlp_convs\.1": "backbone.second",
            r"sa1\.mlp_convs\.2": "backbone.last",
            "fc1": "head.0",
            "fc2": "head.3",
            "fc3": "head.6",
            r"prob_head\.0": "head.7",
        }
        rules = [Rule(rf"{theirs}\.(.+)", f"{ours}.{{0}}") for theirs, ours in names.items()]
        return [Layout("AdaptPoint", rules)]
