from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor

Kernel = Any  # a `triton.jit` function


def launch(kernel: Kernel, programs: int, *arguments: Any, **options: Any) -> None:
    """Run on the first argument's device. Unfused multiply-adds keep distances equal to torch's."""
    first: Tensor = arguments[0]
    with torch.cuda.device(first.device) if first.is_cuda else nullcontext():
        kernel[(programs,)](*arguments, enable_fp_fusion=False, **options)
