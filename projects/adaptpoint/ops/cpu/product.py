"""The register tile from which the fused kernels build their matrix products."""

from collections.abc import Callable

from torch import Tensor
from torch.nn import functional as F

from .lanes import NARROW, WIDE, Vector, filled, load, multiply_add
from .launch import Array, helper

ROWS = 4


def padded(values: Tensor) -> Tensor:
    """Contiguous, with the last axis filled with zeros up to whole vectors."""
    missing = -values.shape[-1] % WIDE
    return (F.pad(values, (0, missing)) if missing else values).contiguous()


def panels(matrix: Tensor) -> Tensor:
    """Cut (..., depth, width) into (..., panels, depth, WIDE), so that a product reads in order."""
    return padded(matrix).unflatten(-1, (-1, WIDE)).transpose(-3, -2).contiguous()


def _product(width: int) -> Callable[..., Vector]:
    @helper
    def product(left: Array, row: int, right: Array, column: int, depth: int) -> Vector:
        """left[row : row + ROWS, :depth] @ right[:depth, column : column + width]"""
        a = b = c = d = filled(right, 0, width)
        for i in range(depth):
            factor = load(right, (i, column), width)
            a = multiply_add(left[row, i], factor, a)
            b = multiply_add(left[row + 1, i], factor, b)
            c = multiply_add(left[row + 2, i], factor, c)
            d = multiply_add(left[row + 3, i], factor, d)
        return a, b, c, d

    return product


product, narrow_product = _product(WIDE), _product(NARROW)
