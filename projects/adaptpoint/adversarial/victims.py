"""What an attacker sees of a classifier."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..geometry.draws import Draws
from ..ops import gather
from ..pipelines import name_of_step


@contextmanager
def behind(model: Any, defenses: Sequence[Any]) -> Iterator[None]:
    """Give a model these defences in place of its own, for the length of the block."""
    usual, model.data_preprocessor.defenses = model.data_preprocessor.defenses, list(defenses)
    try:
        yield
    finally:
        model.data_preprocessor.defenses = usual


class Sight(NamedTuple):
    """An attacker always has the gradient of the test transforms, the front end and the network.

    Attributes:
        defenses: The steps before those that it also sees.
        draws: Over how many orders of the points the gradient is averaged. The order decides which
            points a sampling step takes, so the mean outlasts a change of the sample.
    """

    defenses: Sequence[Any] = ()
    draws: int = 1

    def describe(self) -> list[str]:
        """Empty for an attacker who is unaware of any defence."""
        draws = [f"{self.draws} draws"] if self.draws > 1 else []
        return [*map(name_of_step, self.defenses), *draws]

    def logits(self, model: Any, xyz: Tensor) -> Tensor:
        """The (B, classes) logits of (B, N, 3) clouds as they are, with the mean gradient."""
        exact = self._once(model, xyz)
        if self.draws == 1 or not xyz.requires_grad:
            return exact
        orders = Draws(xyz).permutations(self.draws - 1, *xyz.shape[:2])
        mean = sum((self._once(model, gather(xyz, order)) for order in orders), exact) / self.draws
        return exact.detach() + (mean - mean.detach())

    def _once(self, model: Any, xyz: Tensor) -> Tensor:
        steps = [s.for_attacker() if hasattr(s, "for_attacker") else s for s in self.defenses]
        with behind(model, steps):
            batches = model.data_preprocessor.test_batches({"points": xyz})
            return torch.cat([model.logits(batch) for batch in batches])
