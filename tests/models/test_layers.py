"""The fast layers against the edges written out, through torch's net batch norm."""

import copy

import pytest
import torch
from torch import nn
from torch.nn import functional as F
from torch.testing import assert_close

from adaptpoint.models import layers
from adaptpoint.models.backbones import (
    curvenet,
    paconv,
    pointmlp,
    pointtransformer,
    rscnn,
    simpleview,
)
from adaptpoint.models.layers import Level, Pyramid, recomputing
from adaptpoint.models.method import frozen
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
        net = copy.deepcopy(module).train(training)
        leaves = [x.double().requires_grad_() for x in inputs]
        output = (
            function(net.float(), *(x.float() for x in leaves))
            if function is fast
            else function(net, *leaves)
        )
        (output * torch.linspace(-1, 2, output.numel()).view_as(output).to(output)).sum().backward()
        gradients = [x.grad for x in (*leaves, *net.parameters())]
        outcomes.append([x.double() for x in (output, *gradients, *net.buffers())])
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
        layer, lambda net, xyz, features: net(xyz, features, xyz[:, :11]), slow, training, *inputs
    )


@MODES
@DEPTHS
@pytest.mark.parametrize("of_neighbor", [False, True])
def test_edge_convolution(training, widths, of_neighbor, device):
    index = torch.rand(3, 20, 20).argsort()[..., :5].to(device)

    def slow(layer, features):
        near, center = plain.gather(features, index), features[:, :, None].expand(-1, -1, 5, -1)
        return (
            written_out(
                layer.layers, torch.cat([near - center, near if of_neighbor else center], -1)
            )
            .max(2)
            .values
        )

    layer = layers.EdgeConv(4, widths, layers.LEAKY, of_neighbor=of_neighbor)
    assert_same(
        layer, lambda net, x: net(x, index), slow, training, torch.randn(3, 20, 4).to(device)
    )


@MODES
@DEPTHS
def test_pooling_a_whole_cloud(training, widths):
    stack = layers.dense_stack([4, *widths], layers.LEAKY, bias=True)
    assert_same(
        stack,
        lambda net, x: layers.pool_cloud(list(net), x),
        lambda net, x: written_out(net, x).max(1).values,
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


@pytest.fixture(params=[200, 10_000], ids=["pieces of a cloud", "pieces of a batch"])
def small_pieces(request, monkeypatch):
    monkeypatch.setattr(recomputing, "_CPU_VALUES", request.param)


def graph(xyz, k, count=None):
    return plain.knn(xyz.detach().float(), xyz[:, :count].detach().float(), k)[1]


def both_ends(values, index):
    """Each edge's neighbour and center, where the centers are the first points."""
    near = plain.gather(values, index)
    return near, values[:, : index.shape[1], None].expand_as(near)


@MODES
def test_adaptive_convolution(training, small_pieces):
    index = graph(torch.rand(3, 60, 3), 5)

    def slow(layer, features, geometry):
        near, center = both_ends(features, index)
        scores = layer.score_output(written_out(layer.score_hidden, geometry)).softmax(3) + 0.5
        edges, bank = torch.cat([near - center, near], -1), layer.bank.view(7, 8, 8)
        summed = torch.einsum("bikm,bikc,dmc->bid", scores, edges, bank)
        return layer.output.norm(summed.flatten(0, 1)).view_as(summed).relu()

    layer = paconv.AdaptiveConvolution(4, 7, (6, 5), 0.5)
    inputs = torch.randn(3, 60, 4), torch.randn(3, 60, 5, 6)
    assert_same(layer, lambda net, *given: net(*given, index), slow, training, *inputs)


@MODES
@pytest.mark.parametrize("raised", [0, 6])
def test_relation_convolution(training, raised, small_pieces):
    def fast(layer, xyz, features):
        return layer(Level(xyz, features), xyz[:, :11]).features

    def slow(layer, xyz, features):
        index = plain.ball_query(xyz.float(), xyz[:, :11].float(), 0.35, 8)
        offsets = torch.sub(*both_ends(xyz, index))
        first = offsets[:, :, :1].expand_as(offsets)
        relation = torch.cat([offsets.norm(dim=3, keepdim=True), first, offsets, offsets], 3)
        values = torch.cat([offsets, plain.gather(features, index)], 3)
        values = written_out([layer.raising] if raised else [], values)
        products = layer.mapping(written_out([layer.relation], relation)) * values
        products = layer.product.norm(products.flatten(0, 2)).view_as(products).relu()
        return layer.output(products.max(2).values)

    layer = rscnn.RelationConvolution(4, 5, 9, 0.35, 8, raised)
    assert_same(layer, fast, slow, training, torch.rand(3, 40, 3), torch.randn(3, 40, 4))


def test_vector_attention(small_pieces):
    def slow(layer, xyz, features):
        index, entered = graph(xyz, 5), layer.entry(features)
        near, center = both_ends(xyz, index)
        position = layer.position(center - near)
        relation = layer.query(entered)[:, :, None] - plain.gather(layer.key(entered), index)
        shares = (layer.score(relation + position) / 4).softmax(2)
        values = plain.gather(layer.value(entered), index) + position
        return features + layer.exit((shares * values).sum(2))

    layer = pointtransformer.VectorAttention(4, 16, 5)
    inputs = torch.rand(3, 60, 3), torch.randn(3, 60, 4)
    assert_same(layer, lambda net, *level: net(Level(*level)).features, slow, True, *inputs)


def test_vector_attention_is_the_same_where_few_units_switch():
    """In a tight cloud most units fold into one map. In a wide one none do."""
    layer = pointtransformer.VectorAttention(4, 96, 5)
    units = torch.cat([layer.position[0].weight, layer.position[0].bias[:, None]], 1)
    for size, width in ((0.1, 32), (1e4, 96)):
        offsets = torch.rand(2, 9, 5, 3) * size
        basis, (folded,) = pointtransformer._offset_basis(offsets, units, [torch.eye(96)])
        assert basis.shape[3] == width
        assert_close(basis @ folded.T / size, layer.position[:2](offsets) / size)


def test_a_recomputed_layer_stays_frozen_in_a_later_backward_pass():
    layer = pointtransformer.VectorAttention(4, 16, 5)
    xyz, features = torch.rand(2, 9, 3, requires_grad=True), torch.randn(2, 9, 4)
    (expected,) = torch.autograd.grad(layer(Level(xyz, features)).features.sum(), xyz)
    with frozen(layer):
        total = layer(Level(xyz, features)).features.sum()
    total.backward()
    assert_close(xyz.grad, expected)
    assert all(parameter.grad is None for parameter in layer.parameters())


@MODES
def test_geometric_stage(training):
    def fast(stage, xyz, features):
        return stage(Level(xyz, features), Level(xyz[:, :9], features[:, :9])).features

    def slow(stage, xyz, features):
        near, center = both_ends(torch.cat([features, xyz], -1), graph(xyz, 5, 9))
        offsets = near - center
        offsets = offsets / (offsets.std((1, 2, 3), keepdim=True) + 1e-5)
        edges = torch.cat([stage.gain * offsets + stage.shift, center[..., :-3]], -1)
        return written_out([stage.widen], edges).max(2).values

    stage = pointmlp.GeometricStage(4, 5)
    stage.before = stage.after = nn.Sequential()
    nn.init.normal_(stage.gain)
    nn.init.normal_(stage.shift)
    assert_same(stage, fast, slow, training, torch.rand(3, 30, 3), torch.randn(3, 30, 4) + 5)


@MODES
def test_curve_block(training):
    def fast(block, xyz, features):
        return block(Level(xyz, features), graph(xyz, 6)).features

    def slow(block, xyz, features):
        near, center = both_ends(xyz, graph(xyz, 5))
        geometry = block.geometry.linear(torch.cat([center, near, near - center], -1))
        geometry = block.geometry.norm(geometry.flatten(0, 2)).view_as(geometry)
        near, center = both_ends(block.entry(features), graph(xyz, 5))
        edges = written_out([block.local], F.leaky_relu(near - center + geometry, 0.2))
        return F.leaky_relu(block.exit(edges.mean(2)) + block.shortcut(features), 0.2)

    block = curvenet.CurveBlock(4, 16, curves=0, steps=5)
    assert_same(block, fast, slow, training, torch.rand(3, 30, 3), torch.randn(3, 30, 4))


def test_a_pixel_holds_the_harmonic_mean_of_the_depths_in_front_of_the_camera():
    seen, behind, aside = [[0, 0, 0.6], [0, 0, -0.4]], [[0, 0, -1.4], [0, 0, -3]], [[9.0, 0, 0]]
    xyz = torch.tensor([seen + behind + aside], requires_grad=True)
    image = simpleview.depth_images(xyz, 8)[0, 0]
    assert image.nonzero().tolist() == [[4, 4]]
    assert image[4, 4].item() == pytest.approx(2 / (1 / 2 + 1 / 1))
    image.sum().backward()
    assert_close(xyz.grad[0, :, 2], torch.tensor([2 / 9, 8 / 9, 0, 0, 0]))
