from collections.abc import Iterator

from mmengine.model import BaseDataPreprocessor
from torch import Tensor

from ..batch import Batch, first_points
from ..pipelines import Steps, compose
from ..registry import MODELS


@MODELS.register_module()
class CloudPreprocessor(BaseDataPreprocessor):
    """Moves a batch to the model's device and transforms it there.

    Training runs `train_transforms`, then a learned augmenter if the model has one, then
    `augmentations` and `resampling`. Testing runs `defenses` and `test_transforms`, and then keeps
    only the first `crop` points if the batch has that key.
    """

    def __init__(
        self,
        train_transforms: Steps = (),
        augmentations: Steps = (),
        resampling: Steps = (),
        defenses: Steps = (),
        test_transforms: Steps = (),
    ) -> None:
        super().__init__(non_blocking=True)
        self.train_transforms = compose(train_transforms)
        self.test_transforms = compose(test_transforms)
        self.defenses = compose(defenses).transforms
        self.late_transforms = compose([*augmentations, *resampling])

    def forward(self, data: Batch, training: bool = False) -> Batch:
        if training:
            return self.augment(self.prepare(data))
        return first_points(self.test_transforms(self._on_device(data)), data.get("crop"))

    def test_batches(self, data: Batch) -> Iterator[Batch]:
        """The preprocessed batch. Defenses leave clouds of different sizes, so then one by one."""
        if not self.defenses:
            yield self(data)
            return
        data, defend = self._on_device(data), compose(self.defenses)
        for row in range(len(data["points"])):
            single = {k: v[row : row + 1] if isinstance(v, Tensor) else v for k, v in data.items()}
            yield self(defend(single))

    def prepare(self, data: Batch) -> Batch:
        """The part of training's transforms that comes before a learned augmenter."""
        return self.train_transforms(self._on_device(data))

    def augment(self, batch: Batch) -> Batch:
        """The part that comes after it."""
        return self.late_transforms(batch)

    def _on_device(self, data: Batch) -> Batch:
        return self.cast_data(data)  # type: ignore[return-value]
