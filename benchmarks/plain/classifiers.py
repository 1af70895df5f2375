"""RSCNN, PAConv, CurveNet and SimpleView, channels first and with every edge written out."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from adaptpoint.models.backbones.simpleview import depth_images
from adaptpoint.ops import ball_query, farthest_point_sample

from .networks import leaky, neighbors, squared_distances
from .yardstick import columns, rows, unit


def head(*widths: int, bias: bool = False) -> nn.Module:
    """On (B, widths[0], 1) features. The last width is the number of classes."""
    layers: list[nn.Module] = []
    for c_in, c_out in pairwise(widths[:-1]):
        layers += [unit(c_in, c_out, bias=bias), nn.Dropout()]
    return nn.Sequential(*layers, nn.Conv1d(widths[-2], widths[-1], 1), nn.Flatten())


def max_and_mean(features: Tensor) -> Tensor:
    return torch.cat([features.max(2).values, features.mean(2)], 1)[..., None]


def balls(xyz: Tensor, count: int, radius: float, k: int) -> tuple[Tensor, Tensor]:
    """The (B, count, 3) farthest of (B, N, 3) points, and the index of their balls."""
    centers = rows(xyz, farthest_point_sample(xyz, count))
    return centers, ball_query(xyz, centers, radius, k)


class Relation(nn.Module):
    def __init__(self, hidden: int, width: int, c_out: int, raises: bool) -> None:
        super().__init__()
        self.mapping = nn.Sequential(
            unit(10, hidden, bias=True, dims=2), nn.Conv2d(hidden, width, 1)
        )
        self.raising = unit(3, width, bias=True, dims=2) if raises else nn.Identity()
        self.norm, self.output = nn.BatchNorm2d(width), unit(width, c_out, bias=True)

    def forward(self, offsets: Tensor, values: Tensor) -> Tensor:
        first = offsets[..., :1].expand_as(offsets)
        relation = torch.cat([offsets.norm(dim=1, keepdim=True), first, offsets, offsets], 1)
        products = self.norm(self.mapping(relation) * self.raising(values)).relu_()
        return self.output(products.max(3).values)


class RSCNN(nn.Module):
    def __init__(self, classes: int = 40) -> None:
        super().__init__()
        self.first, self.second = Relation(64, 16, 128, True), Relation(128, 131, 512, False)
        self.summary, self.head = unit(515, 1024, bias=True), head(1024, 512, 256, classes)

    def forward(self, cloud: Tensor) -> Tensor:
        many, index = balls(cloud, 512, 0.23, 48)
        offsets = columns(cloud.mT, index) - many.mT[..., None]
        features = self.first(offsets, offsets)
        few, index = balls(many, 128, 0.32, 64)
        offsets = columns(many.mT, index) - few.mT[..., None]
        features = self.second(offsets, torch.cat([offsets, columns(features, index)], 1))
        return self.head(self.summary(torch.cat([few.mT, features], 1)).max(2, True).values)


def nearest(xyz: Tensor, k: int) -> Tensor:
    return squared_distances(xyz.detach()).topk(k, largest=False).indices


class Adaptive(nn.Module):
    """The original sums in a CUDA kernel. Here the sum comes first, as is cheapest in torch."""

    def __init__(self, c_in: int, c_out: int) -> None:
        super().__init__()
        self.scores = nn.Sequential(unit(6, 16, dims=2), nn.Conv2d(16, 8, 1), nn.Softmax(1))
        self.bank = unit(16 * c_in, c_out)

    def forward(self, features: Tensor, geometry: Tensor, index: Tensor) -> Tensor:
        near = columns(features, index)
        edges = torch.cat([near - features[..., None], near], 1)
        summed = torch.einsum("bmnk,bcnk->bmcn", self.scores(geometry) + 0.5, edges)
        return self.bank(summed.flatten(1, 2))


class PAConv(nn.Module):
    def __init__(self, classes: int = 40) -> None:
        super().__init__()
        self.layers = nn.ModuleList(Adaptive(*pair) for pair in pairwise((3, 64, 64, 128, 256)))
        self.embed, self.head = unit(512, 1024), head(2048, 512, 256, classes)

    def forward(self, cloud: Tensor) -> Tensor:
        xyz = cloud.mT.contiguous()
        index, outputs = nearest(xyz, 20), [xyz]
        near = columns(xyz, index)
        geometry = torch.cat([near - xyz[..., None], near], 1)
        for layer in self.layers:
            outputs.append(layer(outputs[-1], geometry, index))
        return self.head(max_and_mean(self.embed(torch.cat(outputs[1:], 1))))


def edge_geometry(xyz: Tensor, near: Tensor) -> Tensor:
    centers = xyz[..., None].expand_as(near)
    return torch.cat([centers, near, near - centers], 1)


def bare(c_in: int, c_out: int) -> nn.Module:
    return nn.Conv1d(c_in, c_out, 1, bias=False)


class Curves(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        half = width // 2
        self.gate, self.node_score = bare(width, 1), nn.Conv2d(width, 1, 1, bias=False)
        self.score, self.momentum = unit(2 * width, 1, False, dims=2), unit(2 * width, 2, False)
        self.keys = nn.ModuleList(bare(width, half) for _ in range(2))
        self.values = nn.ModuleList(bare(half, half) for _ in range(2))
        self.query, self.output = bare(width, half), unit(width, width, False)

    def forward(self, features: Tensor, index: Tensor) -> Tensor:
        curves = self.walk(features, index)
        scores, queries, attended = self.node_score(curves), self.query(features), []
        for axis, key, value in zip((3, 2), self.keys, self.values, strict=True):
            keys = key((curves * scores.softmax(axis)).sum(axis))
            attended.append(value(keys) @ (queries.mT @ keys).softmax(2).mT)
        return F.leaky_relu(features + self.output(torch.cat(attended, 1)), 0.2)

    def walk(self, features: Tensor, index: Tensor) -> Tensor:
        gate = self.gate(features).sigmoid()
        features, nodes, reached = features * gate, gate[:, 0].topk(100).indices, []
        current = state = columns(features, nodes)
        for step in range(5):
            candidates = rows(index, nodes)
            near = columns(features, candidates)
            if step:
                shares = self.momentum(torch.cat([current, state], 1)).softmax(1).view(-1, 100, 2)
                state = shares[:, None, :, 0] * current + shares[:, None, :, 1] * state
            scores = self.score(torch.cat([near, state[..., None].expand_as(near)], 1))
            if step:
                cosines = F.cosine_similarity(
                    (current - state)[..., None], near - current[..., None]
                )
                scores = scores * (1 + cosines.detach()).clamp(0, 1)[:, None]
            soft, best = scores.softmax(3), scores.argmax(3, keepdim=True)
            choice = torch.zeros_like(soft).scatter(3, best, 1) + soft - soft.detach()
            current, nodes = (choice * near).sum(3), candidates.gather(2, best[:, 0])[..., 0]
            reached.append(current)
        return torch.stack(reached, 3)


class CurveBlock(nn.Module):
    def __init__(self, c_in: int, c_out: int) -> None:
        super().__init__()
        width = c_out // 4
        self.entry, self.exit = leaky(c_in, width), unit(width, c_out, False)
        self.curves = Curves(width) if c_out <= 128 else None
        self.geometry, self.local = unit(9, width, False, dims=2), leaky(width, width, dims=2)
        self.shortcut = nn.Identity() if c_in == c_out else unit(c_in, c_out, False)

    def forward(self, xyz: Tensor, features: Tensor) -> Tensor:
        inner, index = self.entry(features), nearest(xyz, 21)
        if self.curves is not None:
            inner = self.curves(inner, index[..., 1:])
        geometry = self.geometry(edge_geometry(xyz, columns(xyz, index[..., :20])))
        edges = F.leaky_relu(columns(inner, index[..., :20]) - inner[..., None] + geometry, 0.2)
        return F.leaky_relu(self.exit(self.local(edges).mean(3)) + self.shortcut(features), 0.2)


class CurveNet(nn.Module):
    """For clouds of 1,024 points."""

    def __init__(self, classes: int = 40) -> None:
        super().__init__()
        widths = (32, 64, 64, 128, 128, 256, 256, 512, 512)
        self.stem = leaky(9, 32, dims=2)
        self.blocks = nn.ModuleList(CurveBlock(*pair) for pair in pairwise(widths))
        self.embed, self.head = unit(512, 1024), head(2048, 512, classes)

    def forward(self, cloud: Tensor) -> Tensor:
        xyz, reductions = cloud.mT.contiguous(), {4: (256, 0.1), 6: (64, 0.2)}
        features = self.stem(edge_geometry(xyz, neighbors(xyz, 20))).max(3).values
        for number, block in enumerate(self.blocks):
            if number in reductions:
                centers, index = balls(xyz.mT, *reductions[number], 20)
                xyz, features = centers.mT, columns(features, index).max(3).values
            features = block(xyz, features)
        return self.head(max_and_mean(self.embed(features)))


def convolution(c_in: int, c_out: int, size: int = 3, stride: int = 1) -> nn.Module:
    layer = nn.Conv2d(c_in, c_out, size, stride, size // 2, bias=False)
    return nn.Sequential(layer, nn.BatchNorm2d(c_out))


class Basic(nn.Module):
    def __init__(self, c_in: int, c_out: int) -> None:
        super().__init__()
        self.first = convolution(c_in, c_out, stride=c_out // c_in)
        self.second = convolution(c_out, c_out)
        self.shortcut = nn.Identity() if c_in == c_out else convolution(c_in, c_out, 1, 2)

    def forward(self, images: Tensor) -> Tensor:
        return (self.second(self.first(images).relu_()) + self.shortcut(images)).relu_()


class SimpleView(nn.Module):
    """The depth images are ours, so they cost both sides the same."""

    def __init__(self, classes: int = 40) -> None:
        super().__init__()
        blocks = (Basic(*pair) for pair in pairwise((16, 16, 16, 32, 32, 64, 64, 128, 128)))
        self.resnet = nn.Sequential(convolution(1, 16), nn.ReLU(True), *blocks)
        self.norm = nn.Sequential(nn.BatchNorm1d(128), nn.Dropout())
        self.head = head(768, 128, classes, bias=True)

    def forward(self, cloud: Tensor) -> Tensor:
        features = self.resnet(depth_images(cloud, 128).flatten(0, 1)[:, None]).mean((2, 3))
        return self.head(self.norm(features).view(len(cloud), -1, 1))
