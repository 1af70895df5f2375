"""AdaptPoint on PointNeXt-S, written the plain way: the yardstick for speed and memory.

Every neighbourhood is materialised, attention is a dense matrix and nothing is frozen or reused,
which is how the paper's released code spends its time. Only the three neighbour searches come
from `adaptpoint.ops`, so they cost both sides the same.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.parametrizations import spectral_norm

from adaptpoint.ops import ball_query, farthest_point_sample, knn


def rows(values: Tensor, index: Tensor) -> Tensor:
    """Look (B, ...) indices up in (B, N, C) values."""
    batch = torch.arange(len(values), device=index.device)
    return values[batch.view(-1, *[1] * (index.dim() - 1)), index]


def columns(values: Tensor, index: Tensor) -> Tensor:
    """Look (B, ...) indices up in (B, C, N) values."""
    flat = index.flatten(1)[:, None].expand(-1, values.shape[1], -1)
    return values.gather(2, flat).unflatten(2, index.shape[1:])


def unit(c_in: int, c_out: int, relu: bool = True, bias: bool = False, dims: int = 1) -> nn.Module:
    conv, norm = (nn.Conv1d, nn.BatchNorm1d) if dims == 1 else (nn.Conv2d, nn.BatchNorm2d)
    return nn.Sequential(conv(c_in, c_out, 1, bias=bias), norm(c_out), *[nn.ReLU(True)] * relu)


class PointNeXtS(nn.Module):
    def __init__(self, classes: int = 15) -> None:
        super().__init__()
        widths = (32, 64, 128, 256)
        self.stem = nn.Conv1d(4, 32, 1)
        self.edges = nn.ModuleList(
            nn.Sequential(unit(c + 3, c, dims=2), unit(c, 2 * c, False, dims=2)) for c in widths
        )
        self.skips = nn.ModuleList(nn.Conv1d(c, 2 * c, 1) for c in widths)
        self.top = nn.Sequential(unit(515, 512), unit(512, 512))
        self.head = nn.Sequential(
            unit(512, 512), nn.Dropout(), unit(512, 256), nn.Dropout(), nn.Conv1d(256, classes, 1)
        )

    def forward(self, cloud: Tensor) -> Tensor:
        xyz, features = cloud[..., :3].contiguous(), self.stem(cloud.mT.contiguous())
        for stage, (edge, skip) in enumerate(zip(self.edges, self.skips, strict=True)):
            radius = 0.15 * 1.5**stage
            picked = farthest_point_sample(xyz, xyz.shape[1] // 2)
            centers = rows(xyz, picked)
            near = ball_query(xyz, centers, radius, 32)
            offsets = (columns(xyz.mT.contiguous(), near) - centers.mT[..., None]) / radius
            pooled = edge(torch.cat([offsets, columns(features, near)], 1)).max(-1).values
            xyz, features = centers, (pooled + skip(columns(features, picked))).relu()
        pooled = self.top(torch.cat([xyz.mT, features], 1)).max(-1, keepdim=True).values
        return self.head(pooled)[..., 0]


class Attention(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.qkv = nn.Linear(width, 3 * width, bias=False)
        self.position = unit(3, width, False, bias=True)
        self.out = unit(width, width, False, bias=True)

    def forward(self, features: Tensor, xyz: Tensor) -> Tensor:
        position = self.position((xyz - xyz.mean(1, keepdim=True)).mT).mT
        q, k, v = (
            (part + position).unflatten(2, (4, -1)).transpose(1, 2)
            for part in self.qkv(features.mT).chunk(3, -1)
        )
        weights = (q @ k.mT).div_(math.sqrt(q.shape[-1])).softmax(-1)
        return features + self.out((weights @ v).transpose(1, 2).flatten(2).mT)


def random_axes(*shape: int, device: torch.device) -> Tensor:
    """One of the seven non-empty subsets of {x, y, z}, as zeros and ones."""
    code = torch.randint(1, 8, (*shape, 1), device=device)
    return ((code >> torch.arange(3, device=device)) & 1).float()


def rotation(angles: Tensor) -> Tensor:
    """Rz Ry Rx for (..., 3) angles about x, y and z."""
    (sx, sy, sz), (cx, cy, cz) = angles.sin().unbind(-1), angles.cos().unbind(-1)
    o, i = torch.zeros_like(sx), torch.ones_like(sx)
    rx, ry, rz = (
        torch.stack(entries, -1).unflatten(-1, (3, 3))
        for entries in (
            (i, o, o, o, cx, -sx, o, sx, cx),
            (cy, o, sy, o, i, o, -sy, o, cy),
            (cz, -sz, o, sz, cz, o, o, o, i),
        )
    )
    return rz @ ry @ rx


def deform(xyz: Tensor, anchors: Tensor, controls: Tensor) -> Tensor:
    """Blend one affine map per anchor over the cloud; `controls` is (B, M, 9), unsquashed."""
    batch, count, _ = anchors.shape
    turn_on, scale_on, shift_on = torch.rand(3, batch, count, 1, device=xyz.device) < 0.5
    axes = random_axes(batch, count, device=xyz.device)
    turn = rotation(controls[..., :3].tanh() * math.radians(10) * turn_on)
    scale = 1 + 2 * controls[..., 3:6].sigmoid() * scale_on * axes
    shift = 0.25 * controls[..., 6:].tanh() * shift_on * axes
    local = xyz[:, None] - anchors[:, :, None]
    moved = local @ turn * scale[:, :, None] + (shift + anchors)[:, :, None]
    distance = (local * random_axes(batch, 1, 1, device=xyz.device)).square().sum(-1, keepdim=True)
    blended = ((-distance / (2 * 0.5**2)).softmax(1) * moved).sum(1)
    blended = blended - blended.mean(1, keepdim=True)
    return blended / blended.norm(dim=-1).amax(1)[:, None, None]


class Imitator(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        widths = (64, 128, 256, 512)
        self.stem = unit(3, 64)
        self.widen = nn.ModuleList(unit(c, 2 * c) for c in widths)
        self.gains = nn.ParameterList(torch.ones(2 * c) for c in widths)
        self.shifts = nn.ParameterList(torch.zeros(2 * c) for c in widths)
        self.decode = nn.ModuleList(unit(3 * c, c) for c in widths)
        self.anchor_attention, self.point_attention = Attention(1024), Attention(64)
        self.anchor_summary, self.to_controls = unit(3, 1024, False), unit(2048, 9, False)
        self.mask_local, self.mask_global = unit(64, 3, False), unit(1024, 3, False)
        self.to_mask = unit(6, 2, False)

    def encode(self, xyz: Tensor) -> list[tuple[Tensor, Tensor]]:
        levels = [(xyz, self.stem(xyz.mT.contiguous()))]
        for stage, (widen, gain, shift) in enumerate(
            zip(self.widen, self.gains, self.shifts, strict=True)
        ):
            xyz, features = levels[-1][0], widen(levels[-1][1]).mT
            picked = farthest_point_sample(xyz, xyz.shape[1] // 2)
            centers = rows(xyz, picked)
            near = rows(features, ball_query(xyz, centers, 0.1 * 2**stage, 24))
            edges = gain * (near - rows(features, picked)[:, :, None]) + shift
            levels.append((centers, edges.max(2).values.mT))
        return levels

    def decide(self, xyz: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The anchors, their unsquashed controls, and the mask's logits."""
        levels = self.encode(xyz)
        top_xyz, top = coarse_xyz, coarse = levels[-1]
        for (fine_xyz, fine), decode in zip(levels[-2::-1], self.decode[::-1], strict=True):
            squared, near = knn(coarse_xyz, fine_xyz, 3)
            weights = F.normalize(1 / (squared.sqrt() + 1e-8), p=1, dim=-1)
            spread = (columns(coarse.contiguous(), near) * weights[:, None]).sum(-1)
            coarse_xyz, coarse = fine_xyz, decode(torch.cat([fine, spread], 1))

        anchors = rows(xyz, farthest_point_sample(xyz, 4))
        local = rows(top.mT, knn(top_xyz, anchors, 24)[1]).max(2).values.mT
        local = self.anchor_attention(local, anchors)
        summary = self.anchor_summary(anchors.mT).amax(2, keepdim=True).expand_as(local)
        controls = self.to_controls(torch.cat([local, summary], 1)).mT

        local = self.mask_local(self.point_attention(coarse, xyz))
        summary = self.mask_global(top).amax(2, keepdim=True).expand_as(local)
        return anchors, controls, self.to_mask(torch.cat([local, summary], 1)).mT

    def forward(self, xyz: Tensor) -> Tensor:
        anchors, controls, logits = self.decide(xyz)
        return deform(xyz, anchors, controls) * F.gumbel_softmax(logits, 0.1, hard=True)[..., :1]


class Discriminator(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.points, self.head = nn.Sequential(), nn.Sequential()
        for c_in, c_out in ((3, 64), (64, 128), (128, 1024)):
            self.points.extend([spectral_norm(nn.Conv1d(c_in, c_out, 1)), nn.ReLU()])
        for c_in, c_out in ((1024, 512), (512, 256)):
            self.head.extend([spectral_norm(nn.Linear(c_in, c_out)), nn.ReLU(), nn.Dropout(0.4)])
        self.head.extend([spectral_norm(nn.Linear(256, 15)), spectral_norm(nn.Linear(15, 1))])

    def forward(self, xyz: Tensor, target: float) -> Tensor:
        logits = self.head(self.points(xyz.mT.contiguous()).max(2).values)
        return F.binary_cross_entropy_with_logits(logits, torch.full_like(logits, target))


class Trainer:
    def __init__(self, device: str) -> None:
        self.classifier = PointNeXtS().to(device)
        self.imitator = Imitator().to(device)
        self.discriminator = Discriminator().to(device)
        self.optimizers = {
            self.classifier: torch.optim.AdamW(self.classifier.parameters(), 2e-3),
            self.imitator: torch.optim.Adam(self.imitator.parameters(), 1e-4, (0.5, 0.999)),
            self.discriminator: torch.optim.Adam(
                self.discriminator.parameters(), 4e-4, (0.5, 0.999)
            ),
        }

    def update(self, network: nn.Module, loss: Tensor) -> None:
        self.optimizers[network].zero_grad()
        loss.backward()
        self.optimizers[network].step()

    def error(self, cloud: Tensor, labels: Tensor) -> Tensor:
        return F.cross_entropy(self.classifier(cloud), labels, label_smoothing=0.3 * 15 / 14)

    def step(self, clean: Tensor, labels: Tensor) -> None:
        xyz = clean[..., :3].contiguous()
        fake = torch.cat([self.imitator(xyz), clean[..., 3:]], -1)
        self.classifier.eval()
        feedback = (1 - (self.error(fake, labels) - 3 * self.error(clean, labels)).exp()).abs()
        self.update(self.imitator, self.discriminator(fake[..., :3], 0.9) + feedback)

        fake = fake.detach()
        verdicts = self.discriminator(xyz, 0.9) + self.discriminator(fake[..., :3], 0.1)
        self.update(self.discriminator, verdicts / 2)

        if fake.shape[1] >= 1200:
            picked = farthest_point_sample(fake[..., :3].contiguous(), 1200)
            fake = rows(fake, picked[:, torch.randperm(1200)[:1024]])
        self.classifier.train()
        self.update(self.classifier, self.error(fake, labels))
