"""Random tensors on a cloud's device."""

import functools

import numpy as np
import torch
from torch import Tensor

from ..ops import argsort


def derived_seed(seed: int, *branch: int) -> int:
    """A 32-bit seed for one branch of a seeded job, unrelated to the other branches' seeds."""
    return int(np.random.SeedSequence(seed, spawn_key=branch).generate_state(1)[0])


def fixed_permutation(count: int, seed: int) -> Tensor:
    """For test-time steps, whose result must not depend on the batch that a cloud is in."""
    return torch.randperm(count, generator=torch.Generator().manual_seed(seed))


class Draws:
    """Random tensors. Each method takes their shape as its first arguments.

    Args:
        like: gives the device and the floating-point type.
        generator: on that device. None takes torch's global one.
    """

    def __init__(self, like: Tensor, generator: torch.Generator | None = None) -> None:
        self.device, self.dtype, self.generator = like.device, like.dtype, generator

    def _blank(self, shape: tuple[int, ...]) -> Tensor:
        return torch.empty(shape, dtype=self.dtype, device=self.device)

    def uniform(self, *shape: int, low: float = 0, high: float = 1) -> Tensor:
        """U(low, high)."""
        return self._blank(shape).uniform_(low, high, generator=self.generator)

    def within(self, *shape: int, limit: float) -> Tensor:
        """U(−limit, limit)."""
        return self.uniform(*shape, low=-limit, high=limit)

    def normal(self, *shape: int, deviation: float = 1) -> Tensor:
        """N(0, deviation²)."""
        return self._blank(shape).normal_(0, deviation, generator=self.generator)

    def beta(self, *shape: int, concentration: float) -> Tensor:
        """Beta(concentration, concentration)."""
        gammas = torch._standard_gamma(
            self._blank((2, *shape)).fill_(concentration), self.generator
        )
        return gammas[0] / gammas.sum(0)

    def integers(self, *shape: int, low: int = 0, below: int) -> Tensor:
        """int64 from `low` up to, and without, `below`."""
        return torch.randint(low, below, shape, device=self.device, generator=self.generator)

    def permutations(self, *shape: int) -> Tensor:
        """Each row along the last axis is a permutation of its own."""
        return argsort(self.uniform(*shape))

    def axes(self, *shape: int) -> Tensor:
        """(..., 3) zeros and ones: one of the seven non-empty subsets of {x, y, z}."""
        return _subsets_of_axes(self.device, self.dtype)[self.integers(*shape, low=1, below=8)]


@functools.cache
@torch.inference_mode(False)
def _subsets_of_axes(device: torch.device, dtype: torch.dtype) -> Tensor:
    """(8, 3): the bits of each row's number."""
    numbers = torch.arange(8, device=device)
    return (numbers[:, None] >> numbers[:3] & 1).to(dtype)
