import copy

import pytest
import torch
from torch import nn
from torch.testing import assert_close

from adaptpoint.engine.muon import MuonAdamW, orthogonalized


@pytest.mark.parametrize("older_cpu", [False, True])
@pytest.mark.parametrize("shape", [(20, 50), (50, 20)])
def test_singular_values_come_near_one_and_the_vectors_stay(shape, older_cpu, device, monkeypatch):
    if older_cpu:
        monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: "AVX2")
    left, _, right = torch.linalg.svd(torch.randn(shape, device=device), full_matrices=False)
    matrix = left * torch.logspace(-4, -2, 20, device=device) @ right
    core = left.T @ orthogonalized(matrix) @ right.T
    assert core.diag().min() > 0.6 and core.diag().max() < 1.3
    assert (core - core.diag().diag()).abs().max() < 0.15
    assert not orthogonalized(0 * matrix).any()


@pytest.mark.skipif(not hasattr(torch.optim, "Muon"), reason="needs torch 2.9")
@pytest.mark.parametrize("classes", [5, 40])
def test_it_is_torchs_muon_on_hidden_matrices_and_adamw_on_the_rest(classes):
    ours = nn.Sequential(nn.Linear(3, 24), nn.Linear(24, 40), nn.Linear(40, classes))
    start, theirs = copy.deepcopy(ours), copy.deepcopy(ours)
    hidden, options = theirs[1].weight, dict(lr=0.01, weight_decay=0.5)
    optimizers = (
        MuonAdamW(ours.parameters(), **options),
        torch.optim.Muon([hidden], adjust_lr_fn="match_rms_adamw", **options),
        torch.optim.AdamW([p for p in theirs.parameters() if p is not hidden], **options),
    )
    for _ in range(5):
        for mine, other in zip(ours.parameters(), theirs.parameters(), strict=True):
            mine.grad = other.grad = torch.randn_like(mine)
        for optimizer in optimizers:
            optimizer.step()
    assert (ours[1].weight - hidden).norm() < 0.03 * (hidden - start[1].weight).norm()
    assert_close([ours[1].bias, ours[2].weight], [theirs[1].bias, theirs[2].weight])
    assert torch.equal(ours[1].weight.grad, hidden.grad)


def test_a_state_in_which_muon_had_the_output_layer_resumes_with_it():
    layer = nn.Linear(20, 30, bias=False)
    optimizer = MuonAdamW(layer.parameters())
    saved = {0: {"step": torch.ones(()), "momentum": torch.zeros(30, 20)}}
    optimizer.load_state_dict(optimizer.state_dict() | {"state": saved})
    layer.weight.grad = torch.ones(30, 20)
    optimizer.step()
    assert_close(optimizer.state[layer.weight]["momentum"], torch.full((30, 20), 0.05))


def test_matrices_of_several_shapes_each_take_their_own_step(device):
    shapes = (20, 50), (64, 24), (30, 30), (3, 3)
    weights = [torch.zeros(shape, device=device, requires_grad=True) for shape in shapes]
    for weight in weights:
        weight.grad = torch.randn_like(weight)
    MuonAdamW(weights, lr=1, weight_decay=0).step()
    for weight in weights[:-1]:
        expected = -0.2 * max(weight.shape) ** 0.5 * orthogonalized(weight.grad)
        assert (weight - expected).norm() < 0.05 * expected.norm()
