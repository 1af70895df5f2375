from typing import Any

from mmengine.registry import DefaultScope
from torch import Tensor, nn

from ... import ops
from ...errors import require
from ...extras import import_extra
from ...registry import MODELS
from ..initialization import InitConfig
from ..layers import Level
from .base import Backbone, Encoding


@MODELS.register_module()
class MMDet3DBackbone(Backbone):
    """Any of mmdet3d's point modules as a backbone: the max over its output points.

    Args:
        name: A class in mmdet3d's registry or in `mmdet3d.models.layers`.
        options: Its arguments, which may include an `init_cfg`.
        out_channels: The width of its output.
        in_channels: The width of a point, xyz included.
        channels_first: Whether it takes (B, C, N) clouds. Most take (B, N, C).
        output_channels_first: Whether it returns (B, C, M) features, as most do.
        features_key, xyz_key: Where it returns a dict, the entries for the features and for their
            (B, M, 3) points. Of a list, the last item counts.
        min_points: The fewest points that it can take.
        init_cfg: As in `Backbone`. The module's tensors are named `wrapped.…` here.
    """

    exportable = False

    def __init__(
        self,
        name: str,
        options: dict[str, Any],
        out_channels: int,
        in_channels: int = 3,
        channels_first: bool = False,
        output_channels_first: bool = True,
        features_key: str = "sa_features",
        xyz_key: str = "sa_xyz",
        min_points: int = 1,
        init_cfg: InitConfig = None,
    ) -> None:
        super().__init__(in_channels, out_channels, [out_channels], min_points, init_cfg=init_cfg)
        layers = import_extra("mmdet3d.models.layers", "MMDet3DBackbone")
        registered = import_extra("mmdet3d.registry", "MMDet3DBackbone").MODELS.module_dict
        kind: Any = registered.get(name) or getattr(layers, name, None)
        require(
            isinstance(kind, type) and issubclass(kind, nn.Module),
            f"mmdet3d has no module {name!r}",
        )
        with DefaultScope.overwrite_default_scope("mmdet3d"):
            self.wrapped = kind(**options)
        self.channels_first, self.output_channels_first = channels_first, output_channels_first
        self.features_key, self.xyz_key = features_key, xyz_key

    def encode(self, cloud: Tensor) -> Encoding:
        with ops.without_autocast(cloud):  # mmcv's ops have no bfloat16
            output = self.wrapped((cloud.mT if self.channels_first else cloud).contiguous())
        features, xyz = output, cloud[..., :3]
        if isinstance(output, dict):
            require(self.features_key in output, f"features_key must be one of {list(output)}")
            features, xyz = _last(output[self.features_key]), _last(output.get(self.xyz_key, xyz))
        features = features.mT if self.output_channels_first else features
        require(
            features.shape[2] == self.out_channels,
            f"out_channels is {self.out_channels}, but the module gives {features.shape[2]}",
        )
        return Encoding(features.amax(1), [Level(xyz, features)])


def _last(output: Any) -> Tensor:
    return output[-1] if isinstance(output, list | tuple) else output
