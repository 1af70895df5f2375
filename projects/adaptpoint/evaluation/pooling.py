"""The folds of a cross-validation as one result."""

import json
import zlib
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import require
from ..io.files import PathLike
from .curves import CURVE_PREFIX, as_arrays, curves_in, mean_curves
from .diagnosis import MISTAKES_PICTURED, diagnose, wrong_rows
from .identities import pooled_identity
from .metrics import accuracies
from .part_iou import mean_ious, pooled_parts
from .results import (
    FILE_NAME,
    PREDICTIONS_FILE,
    Predictions,
    Results,
    read_predictions,
    read_results,
    write_scoring,
)
from .robustness import Scores, summarize

_SHARED = ("config", "classes", "suite", "suite_name", "protocol", "metric", "test_time")
_NOT_BY_CLOUD = ("format_version", "splits", "mistake_rows", "mistake_points")


def pooled(folders: Sequence[PathLike], out: PathLike) -> Results:
    """Score the union of several runs' test clouds, each by the run that held it out.

    Args:
        folders: Each has the `results.json` and `predictions.npz` of one fold.
        out: Gets those two files for the union.

    Returns:
        What the new `results.json` holds. `folds` lists each fold's clean score.
    """
    require(folders, "there are no folds to pool")
    folds = [read_results(Path(folder, FILE_NAME)) for folder in folders]
    kept = [read_predictions(Path(folder, PREDICTIONS_FILE)) for folder in folders]
    _check_fit(folders, folds, kept)
    predictions, first = _joined(kept), folds[0]
    sizes = [fold["samples"] for fold in folds]

    by_fold = [{fold["metric"]: fold} | fold["other_metrics"] for fold in folds]
    tables = {name: _mean_table([some[name] for some in by_fold], sizes) for name in by_fold[0]}
    measured = _measured_anew(predictions, len(first["classes"]))
    for name in tables.keys() & measured[0].keys():
        tables[name] |= _table([split[name] for split in measured], list(first["corruptions"]))
    scores = tables.pop(first["metric"])
    details = {key: value for key, value in measured[0].items() if key == "confusion"}
    if convention := first["clean_details"].get("convention"):
        details["convention"] = convention
    if all("per_part" in fold["clean_details"] for fold in folds):
        details["per_part"] = pooled_parts([fold["clean_details"]["per_part"] for fold in folds])

    results = {
        **first,
        **_shared_recipe(folds),
        "checkpoint": None,
        "samples": sum(sizes),
        "samples_trained_on": sum(fold["samples_trained_on"] for fold in folds),
        "suite_identity": pooled_identity([fold["suite_identity"] for fold in folds], sum(sizes)),
        **scores,
        **summarize(Scores.of(scores), None, first["rounding"]),
        "baseline": None,
        "other_metrics": tables,
        "clean_details": details | diagnose(predictions, first["classes"]),
        "perturbations": _mean([fold["perturbations"] for fold in folds], sizes),
        "other_protocols": {},
        "folds": [fold["clean"] for fold in folds],
    }
    write_scoring(results, predictions, out)
    return results


def _check_fit(folders: Sequence[PathLike], folds: list[Results], kept: list[Predictions]) -> None:
    seen: Counter[str] = Counter()
    for folder, fold, predictions in zip(folders, folds, kept, strict=True):
        for key in _SHARED:
            require(
                fold.get(key) == folds[0].get(key),
                f"{folder}: its {key!r} differs from that of {folders[0]}",
            )
        require(
            np.array_equal(predictions["splits"], kept[0]["splits"])
            and len(predictions["names"]) == fold["samples"],
            f"{folder}: its {PREDICTIONS_FILE} does not fit the other results; score it again",
        )
        seen.update(predictions["names"].tolist())
        name, count = seen.most_common(1)[0]
        require(count == 1, f"{folder}: {name} was scored in another fold too")


def _joined(kept: list[Predictions]) -> Predictions:
    keys = [key for key in kept[0] if all(key in some for some in kept)]
    keys = [key for key in keys if not key.startswith(CURVE_PREFIX)]
    joined = {
        key: kept[0][key] if key in _NOT_BY_CLOUD else np.concatenate([some[key] for some in kept])
        for key in keys
    }
    joined |= as_arrays(mean_curves([curves_in(some) for some in kept]))
    if "mistake_rows" not in joined:
        return joined
    starts = np.cumsum([0, *(len(some["names"]) for some in kept)])
    pictured = {
        start + row: points
        for start, some in zip(starts, kept, strict=False)
        for row, points in zip(some["mistake_rows"], some["mistake_points"], strict=True)
    }
    rows = wrong_rows(joined)[:MISTAKES_PICTURED]  # each is among its own fold's first
    joined["mistake_rows"] = rows
    if len(rows):
        joined["mistake_points"] = np.stack([pictured[row] for row in rows])
    return joined


def _measured_anew(predictions: Predictions, classes: int) -> list[dict[str, Any]]:
    """Each split's metrics. A mean over classes is no mean of the folds' means."""
    label = predictions["label"]
    if "predicted" in predictions:
        return [accuracies(label, column, classes) for column in predictions["predicted"].T]
    if "mIoU" in predictions:
        return [mean_ious(label.tolist(), column.tolist()) for column in predictions["mIoU"].T]
    return [{}]


def _table(by_split: list[float], corruptions: list[str]) -> Results:
    levels = np.array_split(by_split[1:], len(corruptions)) if corruptions else []
    rows = {name: row.tolist() for name, row in zip(corruptions, levels, strict=True)}
    return {"clean": by_split[0], "corruptions": rows}


def _mean_table(tables: list[Results], sizes: list[int]) -> Results:
    keys = [key for key in ("clean", "corruptions", "error_rates") if key in tables[0]]
    return {key: _mean([table[key] for table in tables], sizes) for key in keys}


def _mean(values: list[Any], sizes: list[int]) -> Any:
    """Over the folds' clouds, of numbers, or of lists or dicts of them."""
    if isinstance(values[0], dict):
        return {key: _mean([some[key] for some in values], sizes) for key in values[0]}
    return np.average(values, 0, sizes).tolist()


def _shared_recipe(folds: list[Results]) -> Results:
    """Without the settings that tell one fold from another."""
    first, *others = (fold.get("settings", {}) for fold in folds)
    shared = {
        key: value for key, value in first.items() if all(o.get(key) == value for o in others)
    }
    digest = zlib.crc32(json.dumps(shared, sort_keys=True).encode())
    return {"settings": shared, "recipe": f"{digest:08x}"}
