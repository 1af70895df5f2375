"""Corruption errors (Ren et al. 2022): a model's errors as multiples of a baseline's."""

from collections.abc import Iterable, Mapping
from statistics import fmean
from typing import Any, NamedTuple

from ..errors import require

ROUNDINGS = ("none", "tables", "official")


class Scores(NamedTuple):
    clean: float
    corruptions: Mapping[str, float]  # each the mean over five severities

    @classmethod
    def of(cls, results: Mapping[str, Any]) -> "Scores":
        means = {name: fmean(levels) for name, levels in results["corruptions"].items()}
        return cls(results["clean"], means)


def check_rounding(rounding: str) -> None:
    require(rounding in ROUNDINGS, f"rounding must be one of {', '.join(ROUNDINGS)}: {rounding!r}")


def summarize(scores: Scores, baseline: Scores | None, rounding: str = "none") -> dict[str, Any]:
    """mOA, and against a baseline CE, mCE, RCE and RmCE.

    "tables" rounds the scores to three decimals first, and "official" every later figure too. A
    ratio is None where the baseline lost nothing, and so is a mean over it.
    """
    check_rounding(rounding)

    def early(score: float) -> float:
        return score if rounding == "none" else round(score, 3)

    def late(value: float) -> float:
        return round(value, 3) if rounding == "official" else value

    def ratio(loss: float, baseline_loss: float) -> float | None:
        return late(loss / baseline_loss) if baseline_loss > 1e-12 else None

    def mean(values: Iterable[Any]) -> float | None:
        values = list(values)
        return late(fmean(values)) if values and None not in values else None

    clean = early(scores.clean)
    corrupted = {name: early(score) for name, score in scores.corruptions.items()}
    errors, drops = {}, {}
    if baseline is not None:
        for name, score in corrupted.items():
            errors[name] = ratio(1 - score, 1 - baseline.corruptions[name])
            drops[name] = ratio(clean - score, baseline.clean - baseline.corruptions[name])
    return {
        "mOA": mean(corrupted.values()),
        "CE": errors or None,
        "mCE": mean(errors.values()),
        "RCE": drops or None,
        "RmCE": mean(drops.values()),
    }


def error_rates(
    corruptions: Mapping[str, float], groups: Mapping[str, Iterable[str]]
) -> dict[str, float]:
    """ModelNet40-C's figures: one minus the mean score over "all" corruptions and each group."""
    everything = {"all": corruptions.keys(), **groups}
    return {
        group: 1 - fmean(corruptions[name] for name in names) for group, names in everything.items()
    }
