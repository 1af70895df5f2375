from collections.abc import Callable, Sequence
from typing import Any

from mmcv.transforms import Compose

from ..batch import Batch
from ..registry import TRANSFORMS

Steps = Sequence[dict[str, Any] | Callable[[Batch], Batch]]


def compose(steps: Steps) -> Compose:
    """Chain transforms or their configs, finding this package's names under any default scope."""
    return Compose([step if callable(step) else TRANSFORMS.build(step) for step in steps])
