"""The fast layers against the edges written out, through torch's own batch norm."""

import copy

import pytest
import torch
from torch import nn
from torch.nn import functional as F
from torch.testing import assert_close

from adaptpoint.models import layers
from adaptpoint.models.layers import Level, Pyramid
from adaptpoint.ops import plain


def written_out(stack, rows):
    for layer in stack:
        projected = F.linear(rows, layer.linear.weight, layer.linear.bias)
        rows = F.leaky_relu(layer.norm(projected.flatten(0, -2)).view_as(projected), layer.slope)
    return rows


def assert_same(module, fast, slow, training, *inputs):
    """In outputs, in the gradients of inputs and parameters, and in the norms' statistics."""
    for norm in module.double().modules():
        if isinstance(norm, nn.BatchNorm1d):
            for values in (norm.weight, norm.bias, norm.running_mean):  # some scales are negative
                nn.init.normal_(values)
            nn.init.uniform_(norm.running_var, 0.5, 2)
    module.to(inputs[0].device)
    outcomes = []
    for function in (fast, slow):
        own = copy.deepcopy(module).train(training)
        leaves = [x.double().requires_grad_() for x in inputs]
        output = (
            function(own.float(), *(x.float() for x in leaves))
            if function is fast
            else function(own, *leaves)
        )
        (output * torch.linspace(-1, 2, output.numel()).view_as(output).to(output)).sum().backward()
        gradients = [x.grad for x in (*leaves, *own.parameters())]
        outcomes.append([x.double() for x in (output, *gradients, *own.buffers())])
    for ours, reference in zip(*outcomes, strict=True):
        assert_close(ours, reference, rtol=1e-4, atol=2e-4 * max(1, reference.abs().max().item()))


MODES = pytest.mark.parametrize("training", [True, False])
DEPTHS = pytest.mark.parametrize("widths", [(6,), (6, 9), (6, 7, 9), (6, 9, 9)])


@MODES
@DEPTHS
@pytest.mark.parametrize("bias", [False, True])
def test_set_abstraction(training, widths, bias, device):
    def slow(layer, xyz, features):
        index = plain.ball_query(xyz.float(), xyz[:, :11].float(), 0.35, 8)
        offsets = (plain.gather(xyz, index) - xyz[:, :11, None]) / 0.35
        return (
            written_out(layer.layers, torch.cat([offsets, plain.gather(features, index)], -1))
            .max(2)
            .values
        )

    layer = layers.SetAbstraction(5, widths, 0.35, 8, 0.35, layers.NO_ACTIVATION, bias)
    inputs = torch.rand(3, 40, 3).to(device), torch.randn(3, 40, 5).to(device)
    assert_same(
        layer, lambda own, xyz, features: own(xyz, features, xyz[:, :11]), slow, training, *inputs
    )


@MODES
@DEPTHS
@pytest.mark.parametrize("of_neighbor", [False, True])
def test_edge_convolution(training, widths, of_neighbor, device):
    index = torch.rand(3, 20, 20).argsort()[..., :5].to(device)

    def slow(layer, features):
        near, own = plain.gather(features, index), features[:, :, None].expand(-1, -1, 5, -1)
        return (
            written_out(layer.layers, torch.cat([near - own, near if of_neighbor else own], -1))
            .max(2)
            .values
        )

    layer = layers.EdgeConv(4, widths, layers.LEAKY, of_neighbor=of_neighbor)
    assert_same(
        layer, lambda own, x: own(x, index), slow, training, torch.randn(3, 20, 4).to(device)
    )


@MODES
@DEPTHS
def test_pooling_a_whole_cloud(training, widths):
    stack = layers.dense_stack([4, *widths], layers.LEAKY, bias=True)
    assert_same(
        stack,
        lambda own, x: layers.pool_cloud(list(own), x),
        lambda own, x: written_out(own, x).max(1).values,
        training,
        torch.randn(3, 21, 4),
    )


@MODES
def test_feature_propagation(training):
    fine, coarse = torch.rand(2, 30, 3), torch.rand(2, 9, 3)

    def slow(layer, skip, features):
        squared, index = plain.knn(coarse, fine, 3)
        weights = F.normalize(1 / (squared + 1e-8), p=1, dim=-1)
        return written_out(
            [layer], torch.cat([skip, plain.neighbor_sum(features, index, weights)], -1)
        )

    def fast(layer, skip, features):
        return layer(Level(fine, skip), Level(coarse, features))

    assert_same(
        layers.FeaturePropagation(4, 6, 5, bias=True),
        fast,
        slow,
        training,
        torch.randn(2, 30, 4),
        torch.randn(2, 9, 6),
    )


@MODES
def test_context_layer(training):
    def slow(layer, features, context):
        return written_out([layer], torch.cat([features, context[:, None].expand(-1, 7, -1)], -1))

    assert_same(
        layers.ContextDense(4, 3, 5),
        nn.Module.__call__,
        slow,
        training,
        torch.randn(3, 7, 4),
        torch.randn(3, 3),
    )


def test_one_sampling_run_serves_every_level_even_with_ties():
    xyz = torch.randint(4, (2, 100, 3)).float()
    pyramid = Pyramid.halving(xyz, 3)
    for level in pyramid.xyz[1:]:
        xyz = plain.gather(xyz, plain.farthest_point_sample(xyz, xyz.shape[1] // 2))
        assert torch.equal(level, xyz)


def test_a_lone_row_trains_on_the_running_statistics():
    layer, row = layers.Dense(3, 4), torch.randn(1, 3)
    assert_close(layer.train()(row), layer.eval()(row))
