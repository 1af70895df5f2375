"""What follows in a config from training on a subset."""

from mmengine.config import Config

from ..configuration.origin import seed_of
from ..configuration.overrides import LOADERS, dataset_settings
from .scoring_loop import build_test_set


def fit_to_subset(cfg: Config) -> None:
    """Draw the shots by the run's seed, and give the other loaders and the head its classes."""
    training = list(dataset_settings(cfg, LOADERS[:1]))
    for settings in training:
        if settings.get("shots") is not None and settings.get("shot_seed") is None:
            settings["run_seed"] = seed_of(cfg) or 0
    if not training or training[0].get("classes") is None:
        return
    dataset = build_test_set(training[0])
    for settings in dataset_settings(cfg):
        if settings.get("classes") is None:
            settings["classes"] = list(dataset.classes)
    head = cfg.model.get("head") if isinstance(cfg.model, dict) else None
    if isinstance(head, dict):
        head["num_classes"] = len(dataset.classes)
        if "num_parts" in head:
            head["num_parts"] = len(dataset.part_names)
