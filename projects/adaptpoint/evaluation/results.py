"""The `results.json` file. docs/formats.md describes its keys."""

import json
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import InputError, require
from ..geometry.corruptions import SEVERITIES
from ..io.files import PathLike, read_text, replacing

FORMAT_VERSION = 2
FILE_NAME = "results.json"
PREDICTIONS_FILE = "predictions.npz"
Results = dict[str, Any]
Predictions = dict[str, Any]  # arrays with one row for each cloud

_REQUIRED = (
    "format_version",
    "samples",
    "clean",
    "corruptions",
    "protocol",
    "suite",
    "suite_identity",
)


_NUMBER = int | float
# The type of every key that a reader relies on.
_TYPES: dict[str, Any] = {
    **dict.fromkeys(("protocol", "suite", "suite_identity", "metric", "dataset"), str),
    **dict.fromkeys(("config", "recipe", "checkpoint", "rounding"), str | None),
    **dict.fromkeys(("seed", "epoch", "max_epochs", "shots"), int | None),
    **dict.fromkeys(("mOA", "mCE", "RmCE"), _NUMBER | None),
    **dict.fromkeys(("CE", "RCE", "baseline", "error_rates"), dict | None),
    **dict.fromkeys(
        ("corruptions", "clean_details", "other_protocols", "settings", "changes"), dict
    ),
    **dict.fromkeys(("classes", "test_time", "folds"), list),
    **dict.fromkeys(("format_version", "samples"), int),
}


def write_results(results: Results, path: PathLike) -> None:
    """Write all of a results file or nothing."""
    with replacing(path) as scratch:
        scratch.write_text(json.dumps(results, indent=1, allow_nan=False) + "\n", encoding="utf-8")


def write_scoring(results: Results, predictions: Predictions, folder: PathLike) -> Path:
    """Write `results.json`, whose path is returned, and `predictions.npz` beside it."""
    with replacing(Path(folder, PREDICTIONS_FILE)) as scratch, scratch.open("wb") as file:
        np.savez_compressed(file, **predictions)
    write_results(results, Path(folder, FILE_NAME))
    return Path(folder, FILE_NAME)


def read_results(path: PathLike) -> Results:
    """A results file of any format version up to ours, checked."""
    try:
        results = json.loads(read_text(path))
    except json.JSONDecodeError as error:
        raise InputError(f"{path}: is not JSON ({error})") from None
    require(isinstance(results, dict), f"{path}: is not a results file")
    if missing := [key for key in _REQUIRED if key not in results]:
        raise InputError(f"{path}: is not a results file: it has no {missing[0]!r}")
    require(
        results["format_version"] in range(1, FORMAT_VERSION + 1),
        f"{path}: was written by a newer adaptpoint; upgrade to read it",
    )
    others = results.get("other_protocols", {})
    for part in [results, *(others.values() if isinstance(others, dict) else ())]:
        if key := _damaged_key(part):
            raise InputError(f"{path}: its {key!r} is damaged; score the checkpoint again")
    for scored in by_protocol(results).values():
        require(
            _has_fractions(scored), f"{path}: its scores are not fractions, five to a corruption"
        )
    return results


def read_predictions(path: PathLike) -> Predictions:
    """The arrays of a `predictions.npz`, checked to have a row for each cloud."""
    require(Path(path).is_file(), f"{path}: no such file; score the checkpoint again")
    try:
        with Path(path).open("rb") as file, np.load(file) as arrays:
            predictions = dict(arrays)
        shape = len(predictions["names"]), len(predictions["splits"])
        is_whole = predictions["label"].shape == shape[:1] and all(
            predictions[key].shape == shape
            for key in predictions.keys() & {"predicted", "confidence", "mIoU"}
        )
    except (ValueError, TypeError, KeyError, EOFError, zipfile.BadZipFile, zlib.error):
        is_whole = False
    require(is_whole, f"{path}: is damaged; score the checkpoint again")
    return predictions


def by_protocol(results: Results) -> dict[str, Results]:
    """The file as it would be had each of its protocols been the one asked for."""
    others = results.get("other_protocols", {})
    return {results["protocol"]: results} | {
        name: results | scores | {"protocol": name} for name, scores in others.items()
    }


def _damaged_key(results: Any) -> str | None:
    if not isinstance(results, dict):
        return "other_protocols"
    for key, kind in _TYPES.items():
        if key in results and not isinstance(results[key], kind):
            return key
    for key in ("CE", "RCE", "error_rates"):
        if not all(
            isinstance(value, _NUMBER | None) for value in (results.get(key) or {}).values()
        ):
            return key
    if results.get("baseline") and not {"name", "protocol"} <= results["baseline"].keys():
        return "baseline"
    if not all(isinstance(score, _NUMBER) for score in results.get("folds", ())):
        return "folds"
    return None if _are_details(results.get("clean_details", {})) else "clean_details"


def _are_details(details: dict[str, Any]) -> bool:
    mistakes, confusion = details.get("mistakes", []), details.get("confusion")
    return (
        (confusion is None or _is_square(confusion))
        and isinstance(details.get("calibration_error", 0), _NUMBER)
        and isinstance(details.get("unknown_share", 0), _NUMBER)
        and isinstance(mistakes, list)
        and all(map(_is_mistake, mistakes))
    )


def _is_mistake(mistake: Any) -> bool:
    kinds: dict[str, Any] = {"name": str, "label": str, "predicted": str, "confidence": _NUMBER}
    return isinstance(mistake, dict) and all(
        isinstance(mistake.get(key), kind) for key, kind in kinds.items()
    )


def _is_square(rows: Any) -> bool:
    return isinstance(rows, list) and all(
        isinstance(row, list) and len(row) == len(rows) and all(type(n) is int for n in row)
        for row in rows
    )


def _has_fractions(results: Results) -> bool:
    rows = results["corruptions"].values()
    if not all(isinstance(row, list) and len(row) == len(SEVERITIES) for row in rows):
        return False
    scores = [results["clean"], *(score for row in rows for score in row)]
    return all(isinstance(score, _NUMBER) and 0 <= score <= 1 for score in scores)
