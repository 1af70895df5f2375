"""Chains of transforms, for datasets and for models."""

import re
from collections.abc import Callable, Sequence
from typing import Any

from mmcv.transforms import Compose

from .batch import Batch
from .registry import TRANSFORMS

Steps = Sequence[dict[str, Any] | Callable[[Batch], Batch]]


def compose(steps: Steps) -> Compose:
    """Chain transforms or their configs, by this package's names or the default scope's."""
    return Compose([step if callable(step) else _built(step) for step in steps])


def name_of_step(step: Any) -> str:
    """A transform and its options as text that is the same in every process."""
    return re.sub(r" at 0x[0-9a-fA-F]+", "", repr(step))


def _built(config: dict[str, Any]) -> Any:
    TRANSFORMS.import_from_location()
    # Compose looks any other name up under the default scope, such as mmdet3d's.
    return TRANSFORMS.build(config) if config.get("type") in TRANSFORMS.module_dict else config
