"""An optimiser that learns more than AdamW in a short schedule."""

from typing import Any

import torch
from torch import Tensor

from ..registry import OPTIMIZERS

_NARROW = 16  # a matrix this narrow, such as one that reads coordinates, is left to AdamW
_MOMENTUM = 0.95
_QUINTIC = 3.4445, -4.775, 2.0315  # as published: steep at 0, so that five rounds suffice


def orthogonalized(matrix: Tensor) -> Tensor:
    """Moves the singular values near 1 and keeps the vectors, by Newton-Schulz iteration."""
    if len(matrix) > matrix.shape[1]:
        return orthogonalized(matrix.T).T
    # bfloat16 is precise enough, but other CPUs have no fast product for it.
    halves = matrix.is_cuda or torch.backends.cpu.get_cpu_capability() == "AVX512"
    scaled = matrix / matrix.norm().clamp_min(1e-7)
    rows, (a, b, c) = scaled.bfloat16() if halves else scaled, _QUINTIC
    for _ in range(5):
        gram = rows @ rows.T
        rows = rows.addmm(gram.addmm(gram, gram, beta=b, alpha=c), rows, beta=a)
    return rows.to(matrix.dtype)


@OPTIMIZERS.register_module()
class MuonAdamW(torch.optim.AdamW):
    """Muon (Jordan et al. 2024) for the hidden matrices, and AdamW for the rest.

    The rest are vectors, narrow matrices and the last matrix given, which is the output layer.
    Muon's steps are scaled to the size of AdamW's, so one rate and one weight decay serve both.
    torch's own Muon takes only matrices, and is missing before version 2.9.
    """

    def step(self, closure: Any = None) -> Any:
        loss = None if closure is None else closure()
        served = {}
        for weight, group in self._hidden_matrices():
            if weight.grad is not None:
                self._muon_step(weight, group["lr"], group["weight_decay"])
                served[weight], weight.grad = weight.grad, None  # so that AdamW skips it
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
    def _muon_step(self, weight: Any, rate: float, decay: float) -> None:
        state = self.state[weight]
        if not state:  # AdamW wants a step count in every state that it loads
            state |= {"step": torch.zeros(()), "momentum": torch.zeros_like(weight)}
        state["step"] += 1
        momentum = state["momentum"].lerp_(weight.grad, 1 - _MOMENTUM)
        direction = orthogonalized(weight.grad.lerp(momentum, _MOMENTUM))
        weight.mul_(1 - rate * decay).sub_(direction, alpha=rate * 0.2 * max(weight.shape) ** 0.5)
