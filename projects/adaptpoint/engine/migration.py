"""Brings a checkpoint of format version 1 into today's shape. See docs/formats.md."""

from typing import Any

from ..datasets.training_set import TrainingSet

Checkpoint = dict[str, Any]
_WRAPPED = "task"  # where version 1 kept the model, inside a method


def from_version_1(checkpoint: Checkpoint) -> Checkpoint:
    """Change it in place. Its `format_version` stays 1, since most settings were not recorded."""
    meta = checkpoint["meta"]
    model, method = dict(meta["model"]), None
    if _WRAPPED in model:
        method, model = model, dict(model.pop(_WRAPPED))
        model.setdefault("data_preprocessor", method.pop("data_preprocessor", {}))
        method.pop("beta", None)  # a hook set it
        if method["type"].endswith("AdaptPoint"):
            method["pile"] = True  # version 1 never removed masked points
        _unwrap_states(checkpoint)
    model["data_preprocessor"] = _with_front_end(model.get("data_preprocessor") or {})
    dataset = meta["dataset_meta"] = dict(meta["dataset_meta"])
    scans = dataset.pop("scans", None)
    trained = TrainingSet(
        dataset["name"],
        dataset["classes"],
        files=list((scans or {}).values()),
        digests=list(scans or ()),
    )
    meta |= {
        "model": model,
        "settings": {"method": method},
        "training_set": trained.as_data(),
        "dataset_word": _dataset_word(dataset, model, is_folder=scans is not None),
    }
    return checkpoint


def _unwrap_states(checkpoint: Checkpoint) -> None:
    def renamed(key: str) -> str:
        is_models = key.startswith(f"{_WRAPPED}.")
        return key.removeprefix(f"{_WRAPPED}.") if is_models else f"method.{key}"

    weights = checkpoint["state_dict"]
    checkpoint["state_dict"] = {renamed(key): weights[key] for key in weights if key != "beta"}
    if averaged := checkpoint.get("ema_state_dict"):
        prefix = f"module.{_WRAPPED}."
        checkpoint["ema_state_dict"] = {
            key.replace(prefix, "module.", 1): values
            for key, values in averaged.items()
            if key.startswith(prefix) or not key.startswith("module.")
        }
    had_one_optimizer = _WRAPPED not in checkpoint.get("optimizer", {})
    for key in checkpoint.keys() & {"optimizer", "param_schedulers"}:
        states = {_WRAPPED: checkpoint[key]} if had_one_optimizer else dict(checkpoint[key] or {})
        checkpoint[key] = {"model": states.pop(_WRAPPED, []), **states}


def _with_front_end(steps: dict[str, Any]) -> dict[str, Any]:
    """The steps that ended both training and testing are the front end."""
    training, testing = list(steps.get("resampling", ())), list(steps.get("test_transforms", ()))
    front_end: list[Any] = []
    while training and testing and training[-1] == testing[-1]:
        training.pop()
        front_end.insert(0, testing.pop())
    if not front_end:
        return steps
    return steps | {"resampling": training, "test_transforms": testing, "front_end": front_end}


def _dataset_word(dataset: dict[str, Any], model: dict[str, Any], is_folder: bool) -> str:
    if is_folder:
        return "folder"
    if dataset["name"] == "built-in shapes":
        return "syntheticparts" if model.get("type") == "PartSegmenter" else "synthetic"
    return dataset["name"].replace(",", " ").split()[0].lower()
