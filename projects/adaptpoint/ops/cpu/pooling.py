"""Maxima and weighted sums over neighbours, without gathering the neighbourhoods."""

import numpy as np
import torch
from torch import Tensor

from .launch import Array, Kernel, blocks_of

_CENTERS_PER_TASK = 64


def max_forward(features: Tensor, index: Tensor) -> tuple[Tensor, Tensor]:
    maxima = features.new_empty(*index.shape[:2], features.shape[2])
    winners = torch.empty_like(maxima, dtype=torch.int32)
    tasks_per_cloud = blocks_of(_CENTERS_PER_TASK, index.shape[1])
    _max_forward(len(index) * tasks_per_cloud, tasks_per_cloud, features, index, maxima, winners)
    return maxima, winners


def max_backward(d_maxima: Tensor, winners: Tensor, d_features: Tensor) -> None:
    _max_backward(len(winners), d_maxima, winners, d_features)


def sum_forward(features: Tensor, index: Tensor, weights: Tensor) -> Tensor:
    sums = features.new_empty(*index.shape[:2], features.shape[2])
    tasks_per_cloud = blocks_of(_CENTERS_PER_TASK, index.shape[1])
    _sum_forward(len(index) * tasks_per_cloud, tasks_per_cloud, features, index, weights, sums)
    return sums


def sum_backward(d_sums: Tensor, index: Tensor, weights: Tensor, d_features: Tensor) -> None:
    _sum_backward(len(index), d_sums, index, weights, d_features)


@Kernel
def _max_forward(
    task: int, tasks_per_cloud: int, features: Array, index: Array, maxima: Array, winners: Array
) -> None:
    b, part = divmod(task, tasks_per_cloud)
    _, count, k = index.shape
    for i in range(part * _CENTERS_PER_TASK, min((part + 1) * _CENTERS_PER_TASK, count)):
        best, winner, first = maxima[b, i], winners[b, i], np.uintp(index[b, i, 0])
        for c in range(len(best)):
            best[c], winner[c] = features[b, first, c], first
        for slot in range(1, k):
            j = np.uintp(index[b, i, slot])
            if j == first:  # a ball's padding
                continue
            for c in range(len(best)):
                value, held = features[b, j, c], best[c]
                winner[c] = np.int32(j) if value > held else winner[c]
                best[c] = value if value > held else held


@Kernel
def _max_backward(b: int, d_maxima: Array, winners: Array, d_features: Array) -> None:
    for i in range(winners.shape[1]):
        for c in range(winners.shape[2]):
            d_features[b, np.uintp(winners[b, i, c]), c] += d_maxima[b, i, c]


@Kernel
def _sum_forward(
    task: int, tasks_per_cloud: int, features: Array, index: Array, weights: Array, sums: Array
) -> None:
    b, part = divmod(task, tasks_per_cloud)
    _, count, k = index.shape
    for i in range(part * _CENTERS_PER_TASK, min((part + 1) * _CENTERS_PER_TASK, count)):
        total = sums[b, i]
        total.fill(0)
        for slot in range(k):
            j, weight = np.uintp(index[b, i, slot]), weights[b, i, slot]
            for c in range(len(total)):
                total[c] += weight * features[b, j, c]


@Kernel
def _sum_backward(b: int, d_sums: Array, index: Array, weights: Array, d_features: Array) -> None:
    for i in range(index.shape[1]):
        for slot in range(index.shape[2]):
            j, weight = np.uintp(index[b, i, slot]), weights[b, i, slot]
            for c in range(d_sums.shape[2]):
                d_features[b, j, c] += weight * d_sums[b, i, c]
