"""The model inside a distributed runner's wrapper."""

from typing import Any

from mmengine.model import is_model_wrapper


def bare_model(runner: Any) -> Any:
    return runner.model.module if is_model_wrapper(runner.model) else runner.model
