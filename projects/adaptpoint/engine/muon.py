"""An optimiser that learns more than AdamW in a short schedule."""

import functools
import math
from typing import Any

import torch
from torch import Tensor

from ..registry import OPTIMIZERS

_NARROW = 16  # a matrix this narrow, such as one that reads coordinates, is left to AdamW
_MOMENTUM = 0.95
_MOST_PADDED = 2**24  # elements of the one batch in which a GPU takes all matrices
_QUINTIC = 3.4445, -4.775, 2.0315  # as published: steep at 0, so that five rounds suffice


def orthogonalized(matrix: Tensor) -> Tensor:
    """Moves the singular values near 1 and keeps the vectors, by Newton-Schulz iteration.

    `matrix` is one matrix, or a batch of them.
    """
    if matrix.shape[-2] > matrix.shape[-1]:
        return orthogonalized(matrix.mT).mT
    # bfloat16 is precise enough, but other CPUs have no fast product for it.
    halves = matrix.is_cuda or torch.backends.cpu.get_cpu_capability() == "AVX512"
    scaled = matrix / matrix.norm(dim=(-2, -1), keepdim=True).clamp_min(1e-7)
    rows, (a, b, c) = scaled.bfloat16() if halves else scaled, _QUINTIC
    add_product = torch.addmm if matrix.dim() == 2 else torch.baddbmm
    for _ in range(5):
        gram = rows @ rows.mT
        rows = add_product(rows, add_product(gram, gram, gram, beta=b, alpha=c), rows, beta=a)
    return rows.to(matrix.dtype)


def _each_orthogonalized(matrices: list[Tensor]) -> list[Tensor]:
    """On a GPU, launches cost more than zeros do, and padding with zeros changes nothing."""
    shapes = tuple(matrix.shape for matrix in matrices)
    padded = len(shapes), max(map(min, shapes)), max(map(max, shapes))
    if not matrices[0].is_cuda or math.prod(padded) > _MOST_PADDED:
        return [orthogonalized(matrix) for matrix in matrices]
    places = _places_in_batch(shapes, padded, matrices[0].device)
    entries = torch.cat([matrix.flatten() for matrix in matrices])
    batch = entries.new_zeros(math.prod(padded)).scatter_(0, places, entries).view(padded)
    entries = orthogonalized(batch).flatten().gather(0, places)
    pieces = entries.split([shape.numel() for shape in shapes])
    return [piece.view(shape) for piece, shape in zip(pieces, shapes, strict=True)]


@functools.cache
def _places_in_batch(
    shapes: tuple[torch.Size, ...], padded: tuple[int, int, int], device: torch.device
) -> Tensor:
    """Where each entry of each matrix lies in a flattened batch of wide matrices."""
    slots = torch.arange(math.prod(padded), device=device).view(padded)
    places = [
        slot[:height, :width] if height <= width else slot[:width, :height].T
        for slot, (height, width) in zip(slots, shapes, strict=True)
    ]
    return torch.cat([some.flatten() for some in places])


@OPTIMIZERS.register_module()
class MuonAdamW(torch.optim.AdamW):
    """Muon (Jordan et al. 2024) for the hidden matrices, and AdamW for the rest.

    The rest are vectors, narrow matrices and the last matrix given, which is the output layer.
    Muon's steps are scaled to the size of AdamW's, so one rate and one weight decay serve both.
    torch's own Muon takes only matrices, and is missing before version 2.9.
    """

    def step(self, closure: Any = None) -> Any:
        loss = None if closure is None else closure()
        hidden = [pair for pair in self._hidden_matrices() if pair[0].grad is not None]
        if hidden:
            self._muon_step(hidden)
        served = {weight: weight.grad for weight, _ in hidden}
        for weight in served:
            weight.grad = None  # so that AdamW skips it
        super().step()
        for weight, gradient in served.items():
            weight.grad = gradient
        return loss

    def _hidden_matrices(self) -> list[tuple[Tensor, dict[str, Any]]]:
        matrices = [
            (weight, group)
            for group in self.param_groups
            for weight in group["params"]
            if weight.dim() == 2
        ]
        # A loaded state in which Muon has the output layer goes on as it began.
        if matrices and "momentum" not in self.state.get(matrices[-1][0], {}):
            matrices.pop()
        return [(weight, group) for weight, group in matrices if min(weight.shape) > _NARROW]

    @torch.no_grad()
    def _muon_step(self, hidden: list[tuple[Any, dict[str, Any]]]) -> None:
        weights = [weight for weight, _ in hidden]
        for weight in weights:
            state = self.state[weight]
            if not state:  # AdamW wants a step count in every state that it loads
                state |= {"step": torch.zeros(()), "momentum": torch.zeros_like(weight)}
            state["step"] += 1
        gradients = [weight.grad for weight in weights]
        momenta = [self.state[weight]["momentum"] for weight in weights]
        torch._foreach_lerp_(momenta, gradients, 1 - _MOMENTUM)
        directions = _each_orthogonalized(list(torch._foreach_lerp(gradients, momenta, _MOMENTUM)))
        torch._foreach_mul_(directions, [0.2 * max(weight.shape) ** 0.5 for weight in weights])
        for group in self.param_groups:
            members = [n for n, (_, owner) in enumerate(hidden) if owner is group]
            if members:
                own_weights, steps = [weights[n] for n in members], [directions[n] for n in members]
                torch._foreach_add_(steps, own_weights, alpha=group["weight_decay"])
                torch._foreach_mul_(steps, group["lr"])  # which may be a tensor
                torch._foreach_sub_(own_weights, steps)
