"""One-to-one matching of two clouds, by Bertsekas's auction with a shrinking increment."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from .lanes import NARROW, bits, filled, load, lowest_bit, smallest, sqrt, where
from .launch import Array, Kernel, helper, round_up
from .tiles import load_xyz, squared_distance

_INCREMENTS = (0.064, 0.016, 0.004, 0.001)  # as shares of the extent; the last bounds the error


def match_points(points: Tensor, partners: Tensor) -> Tensor:
    batch, count, _ = points.shape
    both = torch.cat([points, partners], 1).double()
    both -= both.amin(1, keepdim=True)
    extent = both.amax((1, 2), keepdim=True).clamp_min(1e-30)
    points, partners = (both / extent).float().split(count, 1)
    goods = F.pad(partners.mT, (0, round_up(count, NARROW) - count)).contiguous()
    matches = torch.empty(batch, count, dtype=torch.int64)
    _auction(batch, points.contiguous(), goods, matches)
    return matches


@helper
def _best_offer(bidder: tuple, goods: Array, prices: Array) -> tuple[int, float]:
    """The partner of least distance plus price, and its lead over the runner-up."""
    best = second = filled(prices, np.inf, NARROW)
    place = filled(prices, 0, NARROW)  # in floats, which are exact to 2²⁴
    for first in range(0, len(prices), NARROW):
        distance = sqrt(squared_distance(load_xyz(goods, 0, first), bidder))
        cost = distance + load(prices, (first,), NARROW)
        second = where(cost < best, best, where(cost < second, cost, second))
        place = where(cost < best, first, place)
        best = where(cost < best, cost, best)
    lowest = smallest(best)
    start = smallest(where(best == lowest, place, np.inf))
    lane = lowest_bit(bits((best == lowest) & (place == start)))
    is_tied = bits(best == lowest) != 1 << lane
    runner_up = lowest if is_tied else smallest(where(best == lowest, second, best))
    return int(start) + lane, min(runner_up - lowest, 2)


@Kernel
def _auction(b: int, points: Array, all_goods: Array, matches: Array) -> None:
    count, goods = points.shape[1], all_goods[b]
    prices = np.zeros(goods.shape[1], np.float32)
    prices[count:] = np.inf
    owners = np.empty(count, np.int64)
    for increment in _INCREMENTS:
        owners.fill(-1)
        for newcomer in range(count):
            bidder = newcomer
            while bidder >= 0:  # whoever is outbid bids next
                position = points[b, bidder, 0], points[b, bidder, 1], points[b, bidder, 2]
                good, lead = _best_offer(position, goods, prices)
                prices[good] += lead + increment
                matches[b, bidder] = good
                owners[good], bidder = bidder, owners[good]
