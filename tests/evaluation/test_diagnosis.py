"""What a result says beyond its accuracy, alone and pooled from folds."""

import numpy as np
import pytest

from adaptpoint import apis
from adaptpoint.errors import InputError
from adaptpoint.evaluation import format_results, pooled, read_results
from adaptpoint.evaluation.diagnosis import calibration_error, class_scores, wilson_interval


@pytest.mark.parametrize(
    ("right", "total", "interval"),
    [(81, 263, (0.2553, 0.3662)), (0, 20, (0, 0.1611)), (20, 20, (0.8389, 1))],
)
def test_wilsons_interval(right, total, interval):
    assert wilson_interval(right, total) == pytest.approx(interval, abs=5e-5)


def test_calibration_gaps_cancel_within_a_bin_only():
    assert calibration_error([0.75] * 4, [1, 1, 1, 0]) == 0
    assert calibration_error([0.5, 0.5, 1, 1], [1, 1, 1, 0]) == 0.5


def test_a_class_that_is_absent_or_never_named_has_no_share():
    assert class_scores([[3, 0, 1], [2, 0, 0], [0, 0, 0]], "abc") == {
        "a": {"samples": 4, "precision": 0.6, "recall": 0.75},
        "b": {"samples": 2, "precision": None, "recall": 0},
        "c": {"samples": 0, "precision": 0, "recall": None},
    }


def test_a_result_names_its_mistakes_and_keeps_novelty(scored, tmp_path):
    results = scored("run", wrong=(0, 9))
    details, kept = results["clean_details"], np.load(tmp_path / "run/predictions.npz")
    assert [wrong["name"] for wrong in details["mistakes"]] == ["car/9.ply", "car/0.ply"]
    assert details["per_class"]["pole"] == {"samples": 4, "precision": 4 / 6, "recall": 1}
    assert details["unknown_share"] == 0.25
    assert (
        kept["novelty"].shape == kept["unknown"].shape == (12, 6) and kept["novelty"][5, 0] == 2.5
    )
    assert kept["mistake_rows"].tolist() == [9, 0] and kept["mistake_points"].shape == (2, 16, 3)
    text = format_results(results)
    assert "55.2% to 95.3%" in text and "25.0% called unknown" in text
    assert "car/9.ply: car taken for pole (68%)" in text


def test_many_mistakes_are_all_named_but_few_are_printed_or_copied(scored, tmp_path):
    results = scored("run", range(40), wrong=range(40))
    assert len(results["clean_details"]["mistakes"]) == 40
    assert format_results(results).count("taken for") == 5
    assert len(np.load(tmp_path / "run/predictions.npz")["mistake_points"]) == 24


@pytest.mark.parametrize("wrong", [(), (9, 10), range(1, 36)])
def test_pooled_folds_score_as_their_union_does(scored, tmp_path, wrong):
    whole = scored("whole", range(40), wrong)
    parts = range(2), range(2, 9), range(9, 40)
    folds = [
        scored(f"run/fold{k}", part, wrong, settings={"fold": k, "lr": 1})
        for k, part in enumerate(parts)
    ]
    union = pooled([tmp_path / f"run/fold{k}" for k in range(3)], tmp_path / "run")
    assert union == read_results(tmp_path / "run/results.json")
    for key in ("samples", "clean", "corruptions", "mOA", "other_metrics", "clean_details"):
        assert union[key] == whole[key]
    assert union["folds"] == [fold["clean"] for fold in folds] and union["settings"] == {"lr": 1}
    ours, theirs = (dict(np.load(tmp_path / name / "predictions.npz")) for name in ("run", "whole"))
    np.testing.assert_equal(ours, theirs)
    assert "Pooled from 3 folds" in format_results(union)
    assert apis.report([tmp_path / "run"]).count("| model") == 1
    assert apis.report([tmp_path / "run/fold1"]).count("| model") == 1


def test_folds_that_overlap_differ_or_are_damaged_are_refused(scored, tmp_path):
    scored("a", range(6))
    scored("overlap", range(5, 9))
    scored("other", range(6, 9), suite="scale")
    scored("damaged", range(6, 9))
    (tmp_path / "damaged/predictions.npz").write_bytes(b"PK\x03\x04")
    causes = {"overlap": "tree/5.ply was scored", "other": "differs", "damaged": "is damaged"}
    for name, cause in causes.items():
        with pytest.raises(InputError, match=cause):
            pooled([tmp_path / "a", tmp_path / name], tmp_path / "out")
