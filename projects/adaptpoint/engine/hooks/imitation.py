"""Hooks that show what an imitator does, and what it has learned."""

from typing import Any

from mmengine.dist import master_only
from mmengine.hooks import Hook

from ...models.adaptpoint import Learning, measure_learning
from ...registry import HOOKS
from ..checkpoint_format import INITIAL_IMITATOR, Checkpoint

_STEPS_PER_MEASURED_BATCH = 40  # so that measuring costs a few percent of an epoch


@HOOKS.register_module()
class ImitationPictureHook(Hook):
    """Sends a picture of a method's last imitated clouds to the visualiser's back ends.

    Args:
        interval: The epochs between pictures. The last epoch gets one too.
        count: The clouds in a picture.
    """

    def __init__(self, interval: int = 10, count: int = 6) -> None:
        self.interval, self.count = interval, count

    @master_only
    def after_train_epoch(self, runner: Any) -> None:
        from ...visualization.clouds import as_image, draw_imitation  # matplotlib is slow to import

        if self.every_n_epochs(runner, self.interval) or self.is_last_train_epoch(runner):
            imitation = runner.train_loop.method.last_imitation
            figure = draw_imitation(imitation, [""] * min(self.count, len(imitation.xyz)))
            runner.visualizer.add_image("imitated", as_image(figure), runner.epoch + 1)


@HOOKS.register_module()
class ImitatorLearningHook(Hook):
    """Logs `hardness_gain` and each choice's `spread_` after every epoch; see `measure_learning`.

    It keeps the imitator's initial weights, in checkpoints too.

    Args:
        batches: The most of an epoch's batches to measure on.
    """

    def __init__(self, batches: int = 8) -> None:
        self.batches = batches
        self.initial_weights: dict[str, Any] | None = None
        self.kept: list[Any] = []

    def after_load_checkpoint(self, runner: Any, checkpoint: Checkpoint) -> None:
        self.initial_weights = checkpoint.get(INITIAL_IMITATOR) if runner._resume else None

    def before_train_epoch(self, runner: Any) -> None:
        if runner.iter == 0:
            weights = runner.train_loop.method.imitator.state_dict()
            self.initial_weights = {key: values.cpu().clone() for key, values in weights.items()}

    def after_train_iter(
        self, runner: Any, batch_idx: int, data_batch: Any = None, outputs: Any = None
    ) -> None:
        if batch_idx % _STEPS_PER_MEASURED_BATCH == 0 and len(self.kept) < self.batches:
            self.kept.append(data_batch)
        if self.end_of_epoch(runner.train_dataloader, batch_idx):
            batches, self.kept = self.kept, []
            if self.initial_weights is not None:  # or it resumed from a checkpoint without them
                method = runner.train_loop.method
                _log(runner, measure_learning(method, self.initial_weights, batches))

    def before_save_checkpoint(self, runner: Any, checkpoint: Checkpoint) -> None:
        if self.initial_weights is not None:
            checkpoint[INITIAL_IMITATOR] = self.initial_weights


def _log(runner: Any, learning: Learning) -> None:
    scalars = {"hardness_gain": learning.hardness_gain}
    scalars |= {f"spread_{name}": spread for name, spread in learning.spreads.items()}
    runner.message_hub.update_scalars({f"train/{name}": value for name, value in scalars.items()})
    listed = "  ".join(f"{name}: {value:.4f}" for name, value in scalars.items())
    runner.logger.info(f"Imitator after epoch {runner.epoch + 1}  {listed}")
