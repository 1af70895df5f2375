"""An imitator that predicts how strongly to corrupt each cloud, and draws the rest."""

from collections.abc import Mapping
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ... import ops
from ...errors import require
from ...geometry.deformation import Deformation, Warp
from ...geometry.draws import Draws
from ...registry import MODELS
from ..adaptpoint import Imitation
from ..initialization import InitConfig, Initializable

KINDS = ("turn", "stretch", "bend", "mask", "clean")
_ANCHORS, _CELLS, _SEEN_POINTS = 4, 16, 32  # each is a prefix of the farthest points
_BANDWIDTH = 0.5
# The largest deviations of an angle in radians, of a scale's logarithm and of a shift.
_WIDEST_TURN, _WIDEST_STRETCH, _WIDEST_SHIFT = 0.8, 0.8, 0.3
_LIKELIEST_MASK = 0.7
_LARGEST_DRAW = 2.5  # in deviations
_START = -3.0  # every strength begins at the sigmoid of this, a twentieth of its limit
# What all clouds share has far more evidence than what sets one apart, and so moves faster.
_SHARED_GAIN, _OWN_GAIN = 4.0, 0.3


class Trial(NamedTuple):
    """An imitation, and what is needed to learn from its outcome."""

    imitation: Imitation
    log_likelihood: Tensor  # (B,): of the draws, up to a constant
    moderation: Tensor  # (B,): falls as a strength in use nears zero or its limit


class _Strengths(nn.Module):
    """The logits of `count` strengths, which at first are alike for all (..., width) features."""

    def __init__(self, width: int, count: int) -> None:
        super().__init__()
        self.shared = nn.Parameter(torch.zeros(count))
        self.own = nn.Parameter(torch.zeros(count, width))

    def forward(self, features: Tensor) -> Tensor:
        return F.linear(features, _OWN_GAIN * self.own, _START + _SHARED_GAIN * self.shared)


@MODELS.register_module()
class PolicyImitator(Initializable):
    """Gives each (B, N, 3) cloud in the unit ball one kind of corruption, at a learned strength.

    "turn" and "stretch" move the whole cloud, with a strength for each axis. "bend" turns,
    stretches and shifts it around four anchors, with three strengths for each. "mask" removes some
    of sixteen cells, with a chance for each.

    Args:
        odds: How often each of those four and "clean" is chosen. One that is left out has 1.
        width: That of the network's features.
        init_cfg: mmengine's description of the starting weights, which `init_weights` applies.
    """

    thresholds: Tensor
    limits: Tensor

    def __init__(
        self, odds: Mapping[str, float] | None = None, width: int = 32, init_cfg: InitConfig = None
    ) -> None:
        super().__init__(init_cfg)
        odds = dict.fromkeys(KINDS, 1.0) | dict(odds or {})
        require(
            len(odds) == len(KINDS) and min(odds.values()) >= 0 and any(odds.values()),
            f"odds must be numbers from 0 up, not all 0, for any of {', '.join(KINDS)}: {odds}",
        )
        shares = torch.tensor([0.0, *odds.values()]) / sum(odds.values())
        self.register_buffer("thresholds", shares.cumsum(0), persistent=False)
        limits = torch.tensor([_WIDEST_TURN, _WIDEST_STRETCH, _WIDEST_SHIFT])
        self.register_buffer("limits", limits[:, None], persistent=False)
        self.points = nn.Sequential(nn.Linear(3, width), nn.ReLU(), nn.Linear(width, width))
        self.context = nn.Sequential(nn.Linear(2 * width, width), nn.ReLU())
        self.whole = _Strengths(width, 2 * 3)  # turn and stretch, by axis
        self.local = _Strengths(width, 3)  # an anchor's turn, stretch and shift
        self.mask = _Strengths(width, 1)

    def forward(self, xyz: Tensor) -> Imitation:
        return self.trial(xyz).imitation

    def trial(self, xyz: Tensor) -> Trial:
        """Corrupt (B, N, 3) clouds. No gradient passes through the imitation."""
        with ops.without_autocast(xyz):
            draws = Draws(xyz)
            seen = ops.gather(xyz, ops.farthest_point_sample(xyz, _SEEN_POINTS))
            features = self._features(seen)
            lot = draws.uniform(len(xyz), 1)
            is_kind = ((self.thresholds[:-1] <= lot) & (lot < self.thresholds[1:])).to(xyz.dtype)

            whole = self.whole(features.mean(1)).unflatten(1, (2, 3))
            local = self.local(features[:, :_ANCHORS])[..., None]
            masking = self.mask(features)[..., 0]
            whole_widths, local_widths = (
                self.limits[:2] * whole.sigmoid(),
                self.limits * local.sigmoid(),
            )
            chances = _LIKELIEST_MASK * masking.sigmoid()

            of_whole, whole_likelihood = _normal(whole_widths, whole.shape, draws)
            of_anchors, local_likelihood = _normal(local_widths, (*local.shape[:3], 3), draws)
            is_masked = draws.uniform(*chances.shape) < chances
            likelihoods = _by_kind(
                whole_likelihood.sum(2),
                local_likelihood.sum((1, 2, 3)),
                chances.where(is_masked, 1 - chances).log().sum(1),
            )
            moderations = _by_kind(
                _moderation(whole).sum(2),
                _moderation(local).sum((2, 3)).mean(1),
                2 * _moderation(masking).mean(1),
            )

            warp = _warp(xyz, seen[:, :_ANCHORS], of_whole, of_anchors, is_kind)
            cells = ops.knn(seen[:, :_CELLS], xyz, 1)[1]
            keep = 1 - ops.gather((is_masked * is_kind[:, 3:4])[..., None], cells[..., 0])
            deformed = warp.deformed()
        settings = {
            "deform_degrees": whole_widths[:, 0].mean(1).rad2deg(),
            "deform_stretch": whole_widths[:, 1].mean(1),
            "deform_bend": local.sigmoid().mean((1, 2, 3)),
            "masked_chance": chances.mean(1),
        }
        return Trial(
            Imitation(deformed * keep, xyz, deformed, warp.deformation, keep, warp, settings),
            (likelihoods * is_kind[:, :4]).sum(1),
            (moderations * is_kind[:, :4]).sum(1),
        )

    def _features(self, seen: Tensor) -> Tensor:
        """(B, cells, width): each cell's place, in the light of the whole shape."""
        features = self.points(2 * seen)
        shape = features.amax(1, keepdim=True).expand(-1, _CELLS, -1)
        return self.context(torch.cat([features[:, :_CELLS], shape], 2))


def _normal(widths: Tensor, shape: tuple[int, ...], draws: Draws) -> tuple[Tensor, Tensor]:
    """Draws with these standard deviations, and their log-likelihoods."""
    values = draws.normal(*shape).clamp(-_LARGEST_DRAW, _LARGEST_DRAW) * widths.detach()
    return values, -(values / widths).square() / 2 - widths.log()


def _moderation(logits: Tensor) -> Tensor:
    return F.logsigmoid(logits) + F.logsigmoid(-logits)


def _by_kind(turn_and_stretch: Tensor, bend: Tensor, mask: Tensor) -> Tensor:
    """(B, 4), from (B, 2), (B,) and (B,) values."""
    return torch.cat([turn_and_stretch, bend[:, None], mask[:, None]], 1)


def _warp(
    xyz: Tensor, anchors: Tensor, of_whole: Tensor, of_anchors: Tensor, is_kind: Tensor
) -> Warp:
    """The deformation of each cloud's kind. For a whole cloud, every anchor is at the origin.

    Args:
        xyz: The (B, N, 3) clouds.
        anchors: (B, A, 3).
        of_whole: (B, 2, 3): angles, and logarithms of scales.
        of_anchors: (B, A, 3, 3): the same for each anchor, and shifts.
        is_kind: (B, kinds), one-hot.
    """
    bends = is_kind[:, 2, None, None]
    whole = F.pad(of_whole * is_kind[:, :2, None], (0, 0, 0, 1))[:, None]
    angles, log_scales, shifts = (whole + of_anchors * bends[..., None]).unbind(2)
    deformation = Deformation(anchors * bends, angles, log_scales.exp(), shifts)
    return Warp(xyz, deformation, torch.ones_like(xyz[:, :1]), _BANDWIDTH)
