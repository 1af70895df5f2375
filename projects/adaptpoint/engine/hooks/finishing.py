import copy
import itertools
from collections.abc import Iterator
from typing import Any

import torch
from mmengine import dist
from mmengine.hooks import Hook
from mmengine.model import revert_sync_batchnorm
from torch.nn.modules.batchnorm import _BatchNorm

from ...batch import Batch
from ...datasets.base import collate_clouds
from ...datasets.foreign import unwrapped
from ...geometry.draws import fixed_permutation
from ...models import Classifier
from ...models.calibration import calibrate, restore_calibration
from ...registry import HOOKS
from ..checkpoint_format import Checkpoint, model_weights
from ..wrapping import bare_model

_MOST_CALIBRATION_CLOUDS = 2048


@HOOKS.register_module()
class FinishingHook(Hook):
    """Makes the last checkpoint of a run, and any best one, fit for use.

    It works on a copy of the weights that are being saved, so training is not disturbed.

    Args:
        settled_after: After a run of fewer steps, the batch norms' running statistics still lag
            behind the weights. They are then measured anew for the last checkpoint.
        batches: On how many training batches.
        calibration: Whether a classifier gets probabilities and a measure of novelty.
    """

    priority = "BELOW_NORMAL"  # after any averaging of the weights

    def __init__(
        self, settled_after: int = 2000, batches: int = 16, calibration: bool = True
    ) -> None:
        self.settled_after, self.batches, self.calibration = settled_after, batches, calibration
        self.finished: Checkpoint = {}  # the last epoch's, which saving a best one saves again
        self.is_validating = False  # what is saved then is a best checkpoint

    def before_train_epoch(self, runner: Any) -> None:
        self.is_validating = False
        if isinstance(model := bare_model(runner), Classifier):
            model.calibration = None  # that of any checkpoint which the run started from

    def before_save_checkpoint(self, runner: Any, checkpoint: Checkpoint) -> None:
        is_last = checkpoint["meta"].get("epoch") == runner.max_epochs
        is_kept = is_last or self.is_validating
        if not is_kept or not hasattr(bare_model(runner), "data_preprocessor"):
            return
        if not (is_last and self.finished):
            with torch.random.fork_rng([]), torch.no_grad():
                torch.manual_seed(runner.seed)
                self.finished = self._finish(runner, checkpoint, is_last)
        checkpoint["state_dict"].update(self.finished["statistics"])
        checkpoint["meta"]["calibration"] = self.finished["calibration"]
        if not is_last:
            self.finished = {}

    def before_val_epoch(self, runner: Any) -> None:
        """So that the last epoch is validated as it was saved."""
        self.is_validating = True
        if finished := self._shared():
            bare_model(runner).load_state_dict(finished["statistics"], strict=False)

    def after_train(self, runner: Any) -> None:
        if finished := self._shared():
            restore_calibration(bare_model(runner), finished, runner.work_dir)

    def _shared(self) -> Checkpoint:
        """Only the first process saves, and so only it has finished."""
        finished = [self.finished]
        dist.broadcast_object_list(finished)
        return finished[0]

    def _finish(self, runner: Any, checkpoint: Checkpoint, is_last: bool) -> Checkpoint:
        model = revert_sync_batchnorm(copy.deepcopy(bare_model(runner)))
        model.load_state_dict(model_weights(checkpoint))
        statistics, calibration = {}, None
        if is_last and runner.max_iters < self.settled_after:
            statistics = _measured_statistics(model, self._training_batches(runner))
        if self.calibration and isinstance(model, Classifier):
            validation = _batches_of(runner.val_dataloader.dataset) if runner.val_loop else []
            training = _batches_of(runner.train_dataloader.dataset)
            augmented = self._training_batches(runner)
            calibration = calibrate(model.eval(), training, augmented, validation).as_data()
        return {"statistics": statistics, "calibration": calibration}

    def _training_batches(self, runner: Any) -> Iterator[Batch]:
        method, loader = getattr(runner.train_loop, "method", None), runner.train_dataloader
        passes = itertools.chain.from_iterable(itertools.repeat(loader, self.batches))
        for data in itertools.islice(passes, min(self.batches, 4 * len(loader))):
            if method is None or runner.cfg.get("sync_bn"):  # its norms would wait for other ranks
                yield bare_model(runner).data_preprocessor(data, True)
            else:
                yield method.training_batch(data)


def _measured_statistics(model: Any, batches: Iterator[Batch]) -> dict[str, torch.Tensor]:
    """Set the running statistics of every norm that trains to their mean over the batches."""
    modules = model.train().named_modules()
    norms = {name: norm for name, norm in modules if isinstance(norm, _BatchNorm) and norm.training}
    for number, batch in enumerate(batches if norms else (), 1):
        for norm in norms.values():
            norm.momentum = 1 / number
        model.losses(batch)
    return {
        f"{name}.{key}": values.cpu()
        for name, norm in norms.items()
        for key, values in norm.named_buffers()
        if key.startswith("running_")
    }


def _batches_of(dataset: Any) -> list[Batch]:
    """A fixed choice of a set's distinct clouds."""
    rows = [(inner, row) for inner in unwrapped(dataset) for row in range(len(inner))]
    chosen = fixed_permutation(len(rows), 0)[:_MOST_CALIBRATION_CLOUDS]
    return [collate_clouds([rows[n][0][rows[n][1]] for n in some]) for some in chosen.split(64)]
