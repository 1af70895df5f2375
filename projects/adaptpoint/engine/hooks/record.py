from contextlib import suppress
from pathlib import Path
from typing import Any

from mmengine import dist
from mmengine.hooks import Hook
from mmengine.runner import find_latest_checkpoint
from torch.nn.modules.batchnorm import _BatchNorm

from ...datasets.foreign import as_cloud_dataset, metainfo_of, training_set_of
from ...datasets.training_set import TrainingSet
from ...errors import InputError, require
from ...models.calibration import restore_calibration
from ...models.initialization import pretrained_files
from ...registry import HOOKS
from ..checkpoint_format import (
    METHOD_PREFIX,
    Checkpoint,
    in_todays_format,
    model_weights,
    read_checkpoint,
    stamp,
    weights_under,
)
from ..model_loading import check_has_head
from ..record import Meta, describe
from ..wrapping import bare_model


@HOOKS.register_module()
class RunRecordHook(Hook):
    """Knows what the runner's weights were trained on and how, and writes that into checkpoints.

    It works under mmengine's own runner too, whose checkpoints it turns into ours.

    Attributes:
        meta: The record of the weights, or None while they are as initialised.
        trained: What they have learned from, or are learning from.
        loaded_from: The checkpoint that was loaded, if any.
    """

    priority = "HIGHEST"

    def __init__(self) -> None:
        self.meta: Meta | None = None
        self.trained: TrainingSet | None = None
        self.loaded_from: Path | None = None
        self._saved: Checkpoint | None = None
        self._has_checked_validation = False

    @staticmethod
    def of(runner: Any) -> "RunRecordHook":
        """The runner's, which it gets now if it has none."""
        if not any(isinstance(hook, RunRecordHook) for hook in runner.hooks):
            runner.register_hook(RunRecordHook())
        return next(hook for hook in runner.hooks if isinstance(hook, RunRecordHook))

    def checkpoint_path(self, runner: Any) -> Path | None:
        """The file that last had the runner's weights."""
        saved = runner.message_hub.get_info("last_ckpt")
        return Path(saved) if saved else self.loaded_from

    def after_load_checkpoint(self, runner: Any, checkpoint: Checkpoint) -> None:
        path = (
            checkpoint.get("path") or runner._load_from or find_latest_checkpoint(runner.work_dir)
        )
        in_todays_format(checkpoint, path)
        check_has_head(checkpoint, path)
        method_state = weights_under(checkpoint["state_dict"], METHOD_PREFIX)
        checkpoint.update(
            path=path, state_dict=model_weights(checkpoint), method_state=method_state
        )
        restore_calibration(bare_model(runner), checkpoint["meta"], path)
        self.meta, self.loaded_from = checkpoint["meta"], Path(path)
        self.trained = TrainingSet(**checkpoint["meta"]["training_set"])
        self._saved = {"meta": self.meta, "state_dict": dict(checkpoint["state_dict"])}

    def before_train(self, runner: Any) -> None:
        dataset, model = runner.train_dataloader.dataset, bare_model(runner)
        metainfo, trained = metainfo_of(dataset), training_set_of(dataset)
        _check_setup(runner, model, metainfo)
        earlier = self.meta if runner._resume else None
        if earlier is not None and self.trained is not None:
            self.trained.check_goes_on_with(trained, self.loaded_from)
        self.trained = trained if self.trained is None else trained.after(self.trained)
        for path in () if earlier else pretrained_files(model):
            with suppress(InputError):  # another project's file does not say what it trained on
                source = read_checkpoint(path)["meta"]["training_set"]
                self.trained = self.trained.after(TrainingSet(**source))
        started_from = (
            earlier.get("recipe_settings", {}).get("load_from") if earlier else runner._load_from
        )
        self.meta = describe(
            runner.cfg,
            dataset,
            self.trained,
            runner.seed,
            load_from=started_from,
            processes=runner.world_size,
            training_set=f"{trained.name}, {len(dataset)} clouds",
        ) | {"max_epochs": runner.max_epochs, "epoch": runner.epoch}
        if runner.val_loop is not None:
            self.before_val(runner)
        if hasattr(runner.test_loop, "rehearse"):
            runner.test_loop.rehearse()

    def after_train_epoch(self, runner: Any) -> None:
        assert self.meta is not None
        self.meta["epoch"] = runner.epoch + 1

    def before_val(self, runner: Any) -> None:
        if self.trained is not None and not self._has_checked_validation:
            dataset = as_cloud_dataset(runner.val_dataloader.dataset)
            dataset.check_classes(self.trained)
            self.trained.check_unseen(
                dataset.identities(), dataset.place, dataset.is_published_test_set
            )
            self._has_checked_validation = True

    def before_save_checkpoint(self, runner: Any, checkpoint: Checkpoint) -> None:
        require(self.meta is not None, "there is nothing to save before training or loading")
        progress = {
            key: value for key, value in checkpoint["meta"].items() if key in ("epoch", "iter")
        }
        checkpoint["meta"] = {**(self.meta or {}), **progress}
        # Scores only: mmengine would delete whatever a stored path to a best checkpoint names.
        best = {
            k: v for k, v in runner.message_hub.runtime_info.items() if k.startswith("best_score")
        }
        checkpoint["message_hub"] = {
            "log_scalars": {},
            "runtime_info": best,
            "resumed_keys": dict.fromkeys(best, True),
        }
        stamp(checkpoint)
        self._saved = checkpoint  # later hooks may still change it

    def after_train(self, runner: Any) -> None:
        """Leave the model with the weights that were saved, which averaging may have changed."""
        model = bare_model(runner)
        if self._saved is not None and self._saved["meta"].get("epoch") == runner.epoch:
            model.load_state_dict(model_weights(self._saved))
        for values in model.state_dict().values():
            dist.broadcast(values)


def _check_setup(runner: Any, model: Any, metainfo: dict[str, Any]) -> None:
    if hasattr(model, "check_dataset"):
        model.check_dataset(metainfo)
    require(
        not runner.cfg.get("method") or getattr(runner.train_loop, "method", None),
        "a `method` is trained by train_cfg.type=SeededTrainLoop",
    )
    loader = runner.train_dataloader
    batch_size = loader.batch_size or getattr(loader.batch_sampler, "batch_size", None)
    is_pooled = runner.world_size > 1 and runner.cfg.get("sync_bn")
    has_norms = any(isinstance(module, _BatchNorm) for module in model.modules())
    require(
        batch_size != 1 or is_pooled or not has_norms,
        "a batch of one cloud cannot train this model: its batch norms compare the clouds of a "
        "batch, which accumulating gradients does not enlarge. Use a batch_size of 2 or more",
    )
