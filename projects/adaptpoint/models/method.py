"""What methods that train further networks beside a task model have in common."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from mmengine.model import BaseModel
from torch import nn

from ..registry import MODELS
from .preprocessor import CloudPreprocessor
from .task import ModelConfig


class LearnedAugmentation(BaseModel):
    """Wraps a task model, which alone serves inference.

    A subclass adds networks and writes `train_step` over an `OptimWrapperDict`, keyed by the
    networks' attribute names.
    """

    data_preprocessor: CloudPreprocessor

    def __init__(self, task: ModelConfig, data_preprocessor: ModelConfig | None = None) -> None:
        defaults = {} if data_preprocessor is None else {"data_preprocessor": data_preprocessor}
        model = MODELS.build({**defaults, **task})
        super().__init__(model.data_preprocessor)
        self.task = model

    def forward(self, *inputs: Any, **options: Any) -> Any:
        return self.task(*inputs, **options)

    def test_step(self, data: Any) -> Any:
        return self.task.test_step(data)

    val_step = test_step

    def check_dataset(self, metainfo: dict[str, Any]) -> None:
        self.task.check_dataset(metainfo)

    def init_weights(self) -> None:
        self.task.init_weights()


@contextmanager
def frozen(network: nn.Module, evaluating: bool = False) -> Iterator[None]:
    """Let gradient pass through a network without touching its parameters or norm statistics."""
    parameters = [parameter for parameter in network.parameters() if parameter.requires_grad]
    flag = "training" if evaluating else "track_running_stats"
    modules = [module for module in network.modules() if getattr(module, flag, False)]

    def switch(on: bool) -> None:
        for parameter in parameters:
            parameter.requires_grad_(on)
        for module in modules:
            setattr(module, flag, on)

    switch(False)
    try:
        yield
    finally:
        switch(True)
