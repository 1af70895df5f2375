"""The settings that follow from a run's training set."""

from mmengine.config import Config

from ..configuration.overrides import FOLDER_TYPES, dataset_settings
from ..datasets import ScanFolder
from .scoring_loop import build_test_set


def fill_in_from_data(cfg: Config) -> None:
    """Give a head the dataset's `num_classes` and `num_parts` for None, and validate if we can."""
    settings = next(dataset_settings(cfg, ["train_dataloader"]), None)
    head = cfg.model.get("head") if isinstance(cfg.model, dict) else None
    needs_classes, needs_parts = (
        isinstance(head, dict) and head.get(key, 0) is None for key in ("num_classes", "num_parts")
    )
    if settings is None or not (
        needs_classes or needs_parts or settings.get("type") in FOLDER_TYPES
    ):
        return
    dataset = build_test_set(settings)
    if needs_classes:
        cfg.model.head.num_classes = len(dataset.classes)
    if needs_parts:
        dataset.full_init()  # which says why, if there are too few
        cfg.model.head.num_parts = len(dataset.part_names)
    if isinstance(dataset, ScanFolder) and dataset.has_validation and not cfg.get("val_dataloader"):
        cfg.val_dataloader = cfg.test_dataloader | {"dataset": settings | {"split": "val"}}
        cfg.val_cfg, cfg.val_evaluator = {}, cfg.test_evaluator
        if saving := cfg.get("default_hooks", {}).get("checkpoint"):
            saving.setdefault("save_best", "auto")
