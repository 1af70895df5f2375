from typing import Any

import torch
from torch import Tensor, nn

from ..batch import Batch
from ..errors import require
from ..registry import MODELS
from .backbones.base import Encoding
from .layers import Dense, initialize
from .task import ModelConfig, TaskModel

_INITS: dict[str, Any] = {
    "kaiming_backbone": nn.init.kaiming_normal_,
    "xavier_normal": nn.init.xavier_normal_,
    "xavier_uniform": nn.init.xavier_uniform_,
}


@MODELS.register_module()
class Classifier(TaskModel):
    """A head on any backbone's pooled features. Calling it maps (B, N, C) clouds to logits.

    With `mean_pooling` the head also gets the mean of the backbone's coarsest point features.
    `init` and `norm_eps` are for published recipes that depart from torch's defaults.
    """

    def __init__(
        self,
        backbone: ModelConfig,
        head: ModelConfig,
        mean_pooling: bool = False,
        init: str | None = None,
        norm_eps: float = 1e-5,
        data_preprocessor: ModelConfig | None = None,
    ) -> None:
        super().__init__(data_preprocessor)
        self.backbone = MODELS.build(backbone)
        self.mean_pooling = mean_pooling
        width = self.backbone.out_channels + (
            self.backbone.level_channels[-1] if mean_pooling else 0
        )
        self.head = MODELS.build({"type": "ClassificationHead", "in_channels": width, **head})
        require(
            init is None or init in _INITS, f"init must be one of {', '.join(_INITS)}, not {init!r}"
        )
        if init is not None:
            initialize(self.backbone if init == "kaiming_backbone" else self, _INITS[init])
        for module in self.modules():
            if isinstance(module, Dense):
                module.norm.eps = norm_eps

    def classify(self, encoding: Encoding) -> Tensor:
        if not self.mean_pooling:
            return self.head(encoding.pooled)
        return self.head(torch.cat([encoding.pooled, encoding.levels[-1].features.mean(1)], 1))

    def logits(self, batch: Batch) -> Tensor:
        return self.classify(self.backbone(batch["points"]))

    def losses(self, batch: Batch, smoothed: bool = True) -> Tensor:
        encoding = self.backbone(batch["points"])
        return self.head.losses(self.classify(encoding), batch, smoothed) + encoding.penalty

    def check_dataset(self, metainfo: dict[str, Any]) -> None:
        found, wanted = self.head.num_classes, len(metainfo["classes"])
        require(
            found == wanted,
            f"the config's head has num_classes={found}, but the dataset has {wanted} classes",
        )
