"""Hooks for AdaptPoint."""

from typing import Any

from mmengine.dist import master_only
from mmengine.hooks import Hook
from mmengine.model import is_model_wrapper

from ...registry import HOOKS
from ...visualization.clouds import as_image, draw_imitation


def _model(runner: Any) -> Any:
    return runner.model.module if is_model_wrapper(runner.model) else runner.model


@HOOKS.register_module()
class BetaRampHook(Hook):
    """Raises the feedback loss's β linearly over the run's steps, from `start` to `end`."""

    def __init__(self, start: float = 2, end: float = 3) -> None:
        self.start, self.end = start, end

    def before_train_iter(self, runner: Any, batch_idx: int, data_batch: Any = None) -> None:
        progress = runner.iter / max(runner.max_iters - 1, 1)
        beta = self.start + (self.end - self.start) * progress
        _model(runner).beta.fill_(beta)
        runner.message_hub.update_scalar("train/beta", beta)


@HOOKS.register_module()
class ImitationLogHook(Hook):
    """Logs what the imitator did: the share of points masked, and its deformations' mean sizes."""

    priority = "HIGHEST"  # before the step's outputs are recorded

    def after_train_iter(
        self, runner: Any, batch_idx: int, data_batch: Any = None, outputs: Any = None
    ) -> None:
        *_, deformation, keep = _model(runner).last_imitation
        if keep is not None:
            outputs["masked_share"] = 1 - keep.mean()
        if deformation is not None:
            outputs["deform_degrees"] = deformation.angles.abs().mean().rad2deg()
            outputs["deform_scale"] = deformation.scales.mean()
            outputs["deform_shift"] = deformation.shifts.abs().mean()


@HOOKS.register_module()
class ImitationPictureHook(Hook):
    """Sends a picture of `count` imitated clouds to the visualiser's back ends, every `interval`
    epochs and after the last."""

    def __init__(self, interval: int = 10, count: int = 6) -> None:
        self.interval, self.count = interval, count

    @master_only
    def after_train_epoch(self, runner: Any) -> None:
        if self.every_n_epochs(runner, self.interval) or self.is_last_train_epoch(runner):
            imitation = _model(runner).last_imitation
            figure = draw_imitation(imitation, [""] * min(self.count, len(imitation.xyz)))
            runner.visualizer.add_image("imitated", as_image(figure), runner.epoch + 1)
