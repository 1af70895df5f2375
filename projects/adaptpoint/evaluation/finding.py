"""Finding results files, and the predictions that belong to them."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import require
from ..io.files import PathLike
from .results import (
    FILE_NAME,
    PREDICTIONS_FILE,
    Predictions,
    Results,
    by_protocol,
    read_predictions,
    read_results,
)


def results_files(path: PathLike) -> list[Path]:
    """The file itself, or those under a folder, less copies and folds that were pooled."""
    root = Path(path)
    if not root.is_dir():
        return [root]
    found = sorted(root.rglob(FILE_NAME))
    require(found, f"{root}: holds no {FILE_NAME}")
    found = [file for file in found if not _is_copy_beside_a_log(file, root)]
    return [file for file in found if not _is_of_a_pooled_fold(file, root)]


def _is_copy_beside_a_log(file: Path, root: Path) -> bool:
    is_log_folder = file.parent != root and re.fullmatch(r"\d{8}_\d{6}", file.parent.name)
    return bool(is_log_folder) and file.parent.with_name(FILE_NAME).exists()


def _is_of_a_pooled_fold(file: Path, root: Path) -> bool:
    for inner in file.relative_to(root).parents:
        union = root / inner.parent / FILE_NAME
        if re.fullmatch(r"fold\d+", inner.name) and union.exists():
            return "folds" in read_results(union)
    return False


def read_runs(path: PathLike) -> list[Results]:
    """A run for each protocol of each file, which also says its `file` and `main_protocol`."""
    runs: list[Results] = []
    for file in results_files(path):
        results = read_results(file)
        results |= {"file": file.resolve(), "main_protocol": results["protocol"]}
        runs += by_protocol(results).values()
    return runs


def predictions_of(run: Results) -> Predictions:
    """Those beside one of `read_runs`' runs. Empty if there are none, or they are another's."""
    path = run["file"].with_name(PREDICTIONS_FILE)
    if run["protocol"] != run["main_protocol"] or not path.exists():
        return {}
    predictions = read_predictions(path)
    scores = cloud_scores(predictions)
    recorded = [run["clean"], *(score for row in run["corruptions"].values() for score in row)]
    is_ours = (
        scores is not None
        and scores.shape == (run["samples"], len(recorded))
        and np.allclose(scores.mean(0), recorded, rtol=0, atol=1e-6)
    )
    return predictions if is_ours else {}


def cloud_scores(predictions: Predictions) -> Any:
    """(n, S): whether each cloud was right in each split, or its mIoU. None if neither is kept."""
    if "predicted" in predictions:
        return (predictions["predicted"] == predictions["label"][:, None]).astype(np.float64)
    return predictions["mIoU"].astype(np.float64) if "mIoU" in predictions else None
