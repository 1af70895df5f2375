from collections.abc import Iterator

import torch
from mmengine.model import BaseDataPreprocessor

from ..batch import Batch, first_points, select_clouds
from ..pipelines import Steps, compose
from ..registry import MODELS

_PLACE = "place_in_cloud"


@MODELS.register_module()
class CloudPreprocessor(BaseDataPreprocessor):
    """Moves a batch to the model's device and transforms it there.

    Each argument is a list of transforms or of their configs.

    Args:
        train_transforms: Come first in training, before a method's learned augmenter.
        augmentations: Come after it.
        resampling: Come after those.
        defenses: Come first in testing, on one cloud at a time unless each `takes_batches`.
        test_transforms: Come after those.
        front_end: Come last, in training and in testing alike.
    """

    def __init__(
        self,
        train_transforms: Steps = (),
        augmentations: Steps = (),
        resampling: Steps = (),
        defenses: Steps = (),
        test_transforms: Steps = (),
        front_end: Steps = (),
    ) -> None:
        super().__init__(non_blocking=True)
        self.train_transforms = compose(train_transforms)
        self.augmentations, self.resampling = compose(augmentations), compose(resampling)
        self.defenses = compose(defenses).transforms
        self.test_transforms = compose(test_transforms)
        self.front_end = compose(front_end)

    def forward(self, data: Batch, training: bool = False) -> Batch:
        """The batch as the network gets it. In testing, `crop` in it limits the points fed."""
        if training:
            return self.augment(self.prepare(data))
        batch, crop = self._on_device(data), data.get("crop")
        return self.front_end(self._cropped(batch, crop) if crop else self.test_transforms(batch))

    def test_batches(self, data: Batch) -> Iterator[Batch]:
        """The preprocessed batch. If defenses may leave clouds of different sizes, one by one."""
        if not self.defenses:
            yield self(data)
            return
        batch, defend = (
            first_points(self._on_device(data), data.get("crop")),
            compose(self.defenses),
        )
        if all(getattr(step, "takes_batches", False) for step in self.defenses):
            yield self(defend(batch))
            return
        for row in range(len(batch["points"])):
            yield self(defend(select_clouds(batch, slice(row, row + 1))))

    def prepare(self, data: Batch) -> Batch:
        """The part of training's transforms that comes before a learned augmenter."""
        return self.train_transforms(self._on_device(data))

    def augment(self, batch: Batch) -> Batch:
        """The part that comes after it."""
        return self.front_end(self.resampling(self.augmentations(batch)))

    def _cropped(self, batch: Batch, count: int) -> Batch:
        """The test transforms, and then the first `count` points, as in the paper's evaluator.

        The cut comes before any step that picks or reorders points, which would undo it.
        """
        for number, step in enumerate(self.test_transforms):
            clouds, size, _ = batch["points"].shape
            places = torch.arange(size, device=batch["points"].device).expand(clouds, -1)
            declared = (*batch.get("point_keys", ()), _PLACE)
            traced = step({**batch, _PLACE: places, "point_keys": declared})
            if traced["points"].shape[1] != size or not torch.equal(traced[_PLACE], places):
                rest = compose(self.test_transforms.transforms[number:])
                return rest(first_points(batch, count))
            batch = step(batch)
        return first_points(batch, count)

    def _on_device(self, data: Batch) -> Batch:
        return self.cast_data(data)  # type: ignore[return-value]
