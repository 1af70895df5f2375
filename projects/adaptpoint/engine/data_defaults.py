"""The settings that follow from a run's training set."""

from mmengine.config import Config

from ..configuration.overrides import dataset_settings
from ..datasets import ScanFolder
from .scoring_loop import build_test_set


def fill_in_from_data(cfg: Config) -> None:
    """Give a head with `num_classes=None` the dataset's, and validate where a folder allows it."""
    settings = next(dataset_settings(cfg, ["train_dataloader"]), None)
    head = cfg.model.get("head") if isinstance(cfg.model, dict) else None
    needs_classes = isinstance(head, dict) and head.get("num_classes", 0) is None
    if settings is None or not (needs_classes or settings.get("type") == "ScanFolder"):
        return
    dataset = build_test_set(settings)
    if needs_classes:
        cfg.model.head.num_classes = len(dataset.classes)
    if isinstance(dataset, ScanFolder) and dataset.has_validation and not cfg.get("val_dataloader"):
        cfg.val_dataloader = cfg.test_dataloader | {"dataset": settings | {"split": "val"}}
        cfg.val_cfg, cfg.val_evaluator = {}, cfg.test_evaluator
        if saving := cfg.get("default_hooks", {}).get("checkpoint"):
            saving.setdefault("save_best", "auto")
