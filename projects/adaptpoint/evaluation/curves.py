"""A run's figures by epoch, which its checkpoints keep and scoring copies beside its results."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any

import numpy as np

from .results import Predictions

TRAINING_LOSS = "training loss"
VALIDATION = "validation "  # and the metric's name
CURVE_PREFIX = "curve: "  # of an array's name

Curves = dict[str, dict[int, float]]  # by name, and then by epoch


def is_share(name: str) -> bool:
    """Whether a metric or curve reads best in percent, as a loss or a distance does not."""
    return name.endswith(("accuracy", "IoU"))


def recorded_curves(meta: dict[str, Any] | None) -> Curves:
    """Those of a checkpoint's record. No score depends on them, so damaged ones are left out."""
    try:
        return {
            str(name): {int(epoch): float(value) for epoch, value in curve.items()}
            for name, curve in (meta or {}).get("curves", {}).items()
        }
    except (AttributeError, TypeError, ValueError):
        return {}


def with_point(curves: Curves, name: str, epoch: int, value: float) -> Curves:
    """A copy, since a checkpoint that is being written may hold the original."""
    return curves | {name: curves.get(name, {}) | {epoch: float(value)}}


def mean_curves(runs: Sequence[Curves]) -> Curves:
    """At each epoch, the mean of the runs that have a figure there."""
    values: dict[str, dict[int, list[float]]] = {}
    for curves in runs:
        for name, curve in curves.items():
            for epoch, value in curve.items():
                values.setdefault(name, {}).setdefault(epoch, []).append(value)
    return {
        name: {epoch: fmean(curve[epoch]) for epoch in sorted(curve)}
        for name, curve in values.items()
    }


def as_arrays(curves: Curves) -> Predictions:
    """For `predictions.npz`: each curve as rows of epoch and value."""
    return {CURVE_PREFIX + name: np.array([*curve.items()]) for name, curve in curves.items()}


def curves_in(predictions: Predictions) -> Curves:
    """The inverse of `as_arrays`."""
    return {
        key.removeprefix(CURVE_PREFIX): {int(epoch): value for epoch, value in rows.tolist()}
        for key, rows in predictions.items()
        if key.startswith(CURVE_PREFIX) and rows.shape[1:] == (2,)
    }
