from collections.abc import Iterator
from typing import Any

import torch
from mmengine.dataset import DefaultSampler

from ..errors import require
from ..geometry.draws import derived_seed
from ..registry import DATA_SAMPLERS
from .base import CloudDataset


@DATA_SAMPLERS.register_module()
class BalancedSampler(DefaultSampler):
    """Repeats clouds, so that a small set gets enough steps and a rare class enough weight.

    Every cloud still comes at least once in an epoch.

    Args:
        dataset: The training set. Classes are balanced only if it is a `CloudDataset`.
        min_clouds: The fewest clouds in an epoch.
        balance: From 0, where a class's share follows its size, to 1, where all are equal.
        **options: Those of mmengine's `DefaultSampler`.
    """

    def __init__(
        self, dataset: Any, min_clouds: int = 192, balance: float = 0.5, **options: Any
    ) -> None:
        super().__init__(dataset, **options)
        require(0 <= balance <= 1, f"balance must lie between 0 and 1, not {balance}")
        is_ours = isinstance(dataset, CloudDataset)
        labels = dataset.clouds["label"] if is_ours else torch.zeros(len(dataset))
        self.members = [(labels == label).nonzero()[:, 0] for label in labels.unique()]
        sizes = torch.tensor([len(rows) for rows in self.members], dtype=torch.float64)
        quotas = sizes * (sizes.max() / sizes) ** balance
        self.quotas = (quotas * max(1, min_clouds / quotas.sum().item())).round().long().tolist()
        self.num_samples = -(-sum(self.quotas) // self.world_size)
        self.total_size = self.num_samples * self.world_size

    def __iter__(self) -> Iterator[int]:
        generator = torch.Generator().manual_seed(derived_seed(self.seed, self.epoch))

        def drawn(rows: torch.Tensor, count: int) -> torch.Tensor:
            return rows[torch.randperm(len(rows), generator=generator)][
                torch.arange(count) % len(rows)
            ]

        epoch = drawn(torch.cat(list(map(drawn, self.members, self.quotas))), self.total_size)
        return iter(epoch[self.rank :: self.world_size].tolist())
