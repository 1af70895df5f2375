"""Whether two rows differ by more than the choice of test clouds, or of seeds, would explain."""

from collections.abc import Sequence
from statistics import fmean, stdev
from typing import Any, NamedTuple

import numpy as np
from scipy.special import bdtr, stdtr, stdtrit

from ..geometry.corruptions import SEVERITIES
from .finding import cloud_scores, predictions_of
from .results import Results
from .rows import Difference, Row
from .sections import entry

_SIGN_DRAWS = 10_000
_DRAWS_AT_ONCE = 500


class Paired(NamedTuple):
    low: float
    high: float
    p: float


def paired_test(differences: Any) -> Paired:
    """Student's 95% interval of a mean, and the two-sided p of a test that flips signs.

    Where all differences are of one size, as for two runs' clean answers, p is exact, and
    McNemar's. Otherwise it is from 10,000 seeded draws.

    Args:
        differences: (n,) one score minus the other, for two or more clouds.
    """
    count, mean = len(differences), differences.mean()
    reach = stdtrit(count - 1, 0.975) * differences.std(ddof=1) / count**0.5
    return Paired(float(mean - reach), float(mean + reach), _sign_flip_p(differences))


def _sign_flip_p(differences: Any) -> float:
    differences = differences[np.abs(differences) > 1e-12]
    if not len(differences):
        return 1.0
    if np.ptp(np.abs(differences)) < 1e-12:
        rarer = min((differences > 0).sum(), (differences < 0).sum())
        return min(1.0, 2 * float(bdtr(rarer, len(differences), 0.5)))
    generator, as_far = np.random.default_rng(0), 0
    for _ in range(_SIGN_DRAWS // _DRAWS_AT_ONCE):
        signs = generator.choice([-1.0, 1.0], (_DRAWS_AT_ONCE, len(differences)))
        as_far += int((np.abs(signs @ differences) > abs(differences.sum()) - 1e-9).sum())
    return (as_far + 1) / (_SIGN_DRAWS + 1)


def welch_p(first: Sequence[float], second: Sequence[float]) -> float | None:
    """The two-sided p of Welch's test. None for a single value, or where nothing varies."""
    if min(len(first), len(second)) < 2:
        return None
    variances = [stdev(values) ** 2 / len(values) for values in (first, second)]
    if sum(variances) < 1e-24:
        return None
    shares = variances[0] ** 2 / (len(first) - 1) + variances[1] ** 2 / (len(second) - 1)
    distance = abs(fmean(first) - fmean(second)) / sum(variances) ** 0.5
    return 2 * float(stdtr(sum(variances) ** 2 / shares, -distance))


def differences(rows: Sequence[Row], reference: Row) -> list[Difference]:
    """Each row's clean score, mOA and mCE less the reference's, where both have the figure."""
    found, theirs = [], _mean_cloud_scores(reference)
    for row in rows:
        ours = _mean_cloud_scores(row)
        for heading, key in (("Clean", "clean"), ("mOA", "mOA"), ("mCE", "mCE")):
            if row.spread(entry(key))[0] is None or reference.spread(entry(key))[0] is None:
                continue
            low = high = p_clouds = None
            if ours is not None and theirs is not None and len(ours) == len(theirs) > 1:
                gaps = _by_cloud(key, ours, row.runs[0]) - _by_cloud(key, theirs, reference.runs[0])
                low, high, p_clouds = paired_test(gaps)
            values, others = ([run[key] for run in some.runs] for some in (row, reference))
            gap, p_seeds = fmean(values) - fmean(others), welch_p(values, others)
            found.append(
                Difference(row.name, reference.name, heading, gap, low, high, p_clouds, p_seeds)
            )
    return found


def _mean_cloud_scores(row: Row) -> Any:
    """(n, S) over the row's seeds, or None unless each has kept its predictions."""
    scores = [cloud_scores(predictions_of(run)) for run in row.runs]
    if any(some is None or some.shape != scores[0].shape for some in scores):
        return None
    return np.mean(scores, 0)


def _by_cloud(key: str, scores: Any, run: Results) -> Any:
    """(n,) values whose mean is the figure. The baseline of mCE counts as fixed."""
    if key == "clean":
        return scores[:, 0]
    by_corruption = scores[:, 1:].reshape(len(scores), -1, len(SEVERITIES)).mean(2)
    if key == "mOA":
        return by_corruption.mean(1)
    baseline = np.array([run["baseline"]["corruptions"][name] for name in run["corruptions"]])
    return ((1 - by_corruption) / (1 - baseline)).mean(1)
