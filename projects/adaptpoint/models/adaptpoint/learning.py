"""Measures what an imitator has learned, which the means of its choices need not show."""

import copy
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from ...batch import Batch
from ..method import frozen
from .imitating import ImitatingMethod


class Learning(NamedTuple):
    """An imitator now and with its initial weights, before the same model and on the same draws."""

    # The model's unsmoothed loss on the present imitator's clouds, over that on the initial one's.
    hardness_gain: float
    spreads: dict[str, float]  # of each choice: its standard deviation from cloud to cloud
    initial_spreads: dict[str, float]


@torch.no_grad()
def measure_learning(
    method: ImitatingMethod, initial_weights: Mapping[str, Tensor], batches: Sequence[Batch]
) -> Learning:
    """Compare a method's imitator with what it was. Neither it nor any random state changes.

    Args:
        method: Its model is the judge.
        initial_weights: The imitator's `state_dict` before training.
        batches: As a loader gives them.
    """
    present, last_imitation = method.imitator, method.last_imitation
    initial = copy.deepcopy(present)
    initial.load_state_dict(initial_weights)
    loss, spreads = _trial(method, batches)
    try:
        method.imitator = initial
        initial_loss, initial_spreads = _trial(method, batches)
    finally:
        method.imitator, method.last_imitation = present, last_imitation
    return Learning(loss / max(initial_loss, 1e-8), spreads, initial_spreads)


def _trial(method: ImitatingMethod, batches: Sequence[Batch]) -> tuple[float, dict[str, float]]:
    """The model's mean loss on the imitated batches, and the spread of each choice."""
    device = next(method.model.parameters()).device
    losses, choices = [], []
    with torch.random.fork_rng([device] if device.type == "cuda" else []):
        torch.manual_seed(0)
        for data in batches:
            batch = method.training_batch(data)
            assert method.last_imitation is not None
            choices.append(method.last_imitation.choices())
            with frozen(method.model, evaluating=True):
                losses.append(method.model.losses(batch, smoothed=False))
    spreads = {
        name: torch.cat([some[name] for some in choices]).std(correction=0).item()
        for name in choices[0]
    }
    return torch.cat(losses).mean().item(), spreads
