"""DGCNN and RPC as their authors have them, with every edge and N × N matrix written out."""

import torch
from torch import Tensor, nn

from .yardstick import columns, unit


def leaky(c_in: int, c_out: int, bias: bool = False, dims: int = 1) -> nn.Module:
    return nn.Sequential(unit(c_in, c_out, False, bias, dims), nn.LeakyReLU(0.2, True))


def squared_distances(features: Tensor) -> Tensor:
    norms = features.square().sum(1, keepdim=True)
    return norms + norms.mT - 2 * features.mT @ features


def neighbors(features: Tensor, k: int) -> Tensor:
    """(B, C, N, k)."""
    return columns(features, squared_distances(features.detach()).topk(k, largest=False).indices)


def head(c_in: int, classes: int) -> nn.Module:
    hidden = leaky(c_in, 512), nn.Dropout(), leaky(512, 256, bias=True), nn.Dropout()
    return nn.Sequential(*hidden, nn.Conv1d(256, classes, 1), nn.Flatten())


class DGCNN(nn.Module):
    def __init__(self, classes: int = 40) -> None:
        super().__init__()
        widths = ((3, 64), (64, 64), (64, 128), (128, 256))
        self.edges = nn.ModuleList(leaky(2 * a, b, dims=2) for a, b in widths)
        self.embed, self.head = leaky(512, 1024), head(2048, classes)

    def forward(self, cloud: Tensor) -> Tensor:
        outputs = [cloud.mT.contiguous()]
        for edge in self.edges:
            near = neighbors(outputs[-1], 20)
            own = outputs[-1][..., None].expand_as(near)
            outputs.append(edge(torch.cat([near - own, own], 1)).max(-1).values)
        features = self.embed(torch.cat(outputs[1:], 1))
        return self.head(torch.cat([features.max(2).values, features.mean(2)], 1)[..., None])


class Cross(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.theta, self.phi, self.g = (nn.Conv1d(128, 64, 1) for _ in range(3))
        self.out = unit(64, 128, False, bias=True)

    def forward(self, features: Tensor, others: Tensor) -> Tensor:
        weights = self.theta(features).mT @ self.phi(others) / others.shape[2]
        return features + self.out(self.g(others) @ weights.mT)


class OffsetAttention(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.query, self.value = nn.Conv1d(256, 64, 1, bias=False), nn.Conv1d(256, 256, 1)
        self.offset = unit(256, 256, bias=True)

    def forward(self, features: Tensor) -> Tensor:
        weights = (self.query(features).mT @ self.query(features)).softmax(-1)
        weights = weights / (1e-9 + weights.sum(1, keepdim=True))
        return features + self.offset(features - self.value(features) @ weights)


class RPC(nn.Module):
    def __init__(self, classes: int = 40) -> None:
        super().__init__()
        self.local = nn.Sequential(unit(6, 64, bias=True, dims=2), unit(64, 128, bias=True, dims=2))
        self.sharp, self.gentle = Cross(), Cross()
        self.entry = nn.Sequential(unit(256, 256), unit(256, 256))
        self.layers = nn.ModuleList(OffsetAttention() for _ in range(4))
        self.fuse, self.head = leaky(1280, 1024), head(1024, classes)

    @torch.no_grad()
    def variation(self, features: Tensor) -> Tensor:
        squared = squared_distances(features)
        weights = (squared / -4).exp() * (squared < 0.04)
        index = squared.topk(64, largest=False).indices[..., 1:]
        shares = (weights / weights.sum(2, keepdim=True)).gather(2, index)
        return (features - (columns(features, index) * shares[:, None]).sum(-1)).square().sum(1)

    def forward(self, cloud: Tensor) -> Tensor:
        xyz = cloud.mT.contiguous()
        near = neighbors(xyz, 30)
        local = self.local(torch.cat([near - xyz[..., None], near], 1)).max(-1).values
        variation = self.variation(local)
        sharp, gentle = (
            columns(local, variation.topk(256, largest=most).indices) for most in (True, False)
        )
        features = torch.cat([self.sharp(local, sharp), self.gentle(local, gentle)], 1)
        outputs = [self.entry(features)]
        for layer in self.layers:
            outputs.append(layer(outputs[-1]))
        return self.head(
            self.fuse(torch.cat([*outputs[1:], features], 1)).max(2, keepdim=True).values
        )
