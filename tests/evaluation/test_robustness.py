"""Published rows, recomputed. Columns: scale, jitter, both drops, both adds, rotate."""
# ruff: noqa: E501

import pytest
import torch

from adaptpoint.errors import NonFiniteError
from adaptpoint.evaluation import Accuracy, PartIoU, Scores, summarize
from adaptpoint.evaluation.baselines import PUBLISHED
from adaptpoint.geometry.corruptions import CORRUPTIONS

# clean | scores | CE | mCE [RmCE]
ROWS = {
    ("ModelNet-C", "tables"): """
        .907 | .881 .797 .876 .778 .121 .562 .591 | 1.266 .642 .500 1.072 2.980 1.593 1.902 | 1.422 1.488
        .930 | .918 .628 .841 .627 .819 .727 .698 | .872 1.177 .641 1.802 .614 .993 1.405 | 1.072 1.114
        .934 | .922 .735 .803 .815 .743 .715 .789 | .830 .839 .794 .894 .871 1.036 .981 | .892 .865
        .936 | .915 .537 .752 .792 .680 .643 .792 | .904 1.465 1.000 1.005 1.085 1.298 .967 | 1.104 1.211
        .930 | .921 .718 .878 .835 .726 .722 .768 | .840 .892 .492 .797 .929 1.011 1.079 | .863 .778
        .931 | .911 .567 .886 .873 .912 .919 .891 | .947 1.370 .460 .614 .298 .295 .507 | .641""",
    ("ScanObjectNN-C", "none"): """
        .8734 | .66072 .41298 .69473 .71437 .56544 .80125 .73442 | .803 1.079 .807 .942 .944 .875 .995 | .921
        .8845 | .65767 .43956 .80784 .80951 .58064 .81291 .79521 | .810 1.030 .508 .628 .911 .824 .767 | .783""",
    ("ShapeNet-C", "none"): """
        .8331 | .82974 .77356 .83100 .80362 .50190 .59206 .69414 | 1.082 1.050 .983 1.132 1.386 1.173 1.438 | 1.178 1.056
        .8588 | .85710 .77696 .85346 .84706 .72124 .64134 .78660 | .908 1.035 .852 .882 .776 1.031 1.003 | .927 .703
        .85237 | .85017 .77415 .85469 .84025 .85237 .85181 .83386 | .952 1.048 .845 .921 .411 .426 .781 | .769""",
}


def numbers(text):
    return [float(word) for word in text.split()]


@pytest.mark.parametrize(
    ("key", "row"), [(key, row) for key, rows in ROWS.items() for row in rows.strip().splitlines()]
)
def test_published_rows_reproduce(key, row):
    (clean,), scores, errors, means = map(numbers, row.split("|"))
    summary = summarize(
        Scores(clean, dict(zip(CORRUPTIONS, scores, strict=True))), PUBLISHED[key[0]].scores, key[1]
    )
    assert [round(value, 3) for value in summary["CE"].values()] == errors
    assert [round(summary[name], 3) for name in ("mCE", "RmCE")][: len(means)] == means


def test_the_official_evaluators_rounding_reproduces():
    right = """2256 2263 2243 2234 2232 | 2285 2204 2014 1465 927 | 2257 2191 2058 1682 869 |
        2252 2194 2128 1948 1671 | 2067 1997 1965 1940 1939 | 2130 2009 1924 1806 1704 |
        2290 2269 2182 1922 1652"""
    rows = ([count / 2468 for count in numbers(row)] for row in right.split("|"))
    scores = Scores.of(
        {"clean": 2297 / 2468, "corruptions": dict(zip(CORRUPTIONS, rows, strict=True))}
    )
    summary = summarize(scores, PUBLISHED["ModelNet-C"].scores, "official")
    assert list(summary["CE"].values()) == numbers(".957 .883 1.073 .841 .668 .815 .763")
    assert list(summary["RCE"].values()) == numbers("1.050 .868 1.132 .789 .579 .771 .674")
    assert (summary["mCE"], summary["mOA"], summary["RmCE"]) == (0.857, 0.801, 0.838)
    assert round(summarize(scores, PUBLISHED["ModelNet-C"].scores)["RmCE"], 3) == 0.835


def test_a_baseline_that_lost_nothing_gives_no_ratio():
    summary = summarize(Scores(0.9, {"a": 0.8, "b": 0.5}), Scores(0.9, {"a": 0.9, "b": 0.75}))
    assert summary["mCE"] == pytest.approx(2)
    assert summary["RCE"]["a"] is None and summary["RmCE"] is None


def test_class_accuracy_weighs_the_classes_present_equally():
    metric = Accuracy()
    metric.process(
        {"label": torch.tensor([0, 0, 0, 2])},
        [{"logits": row} for row in torch.eye(3)[[0, 0, 0, 1]]],
    )
    assert metric.evaluate(4) == {
        "accuracy": 0.75,
        "class_accuracy": 0.5,
        "confusion": [[3, 0, 0], [0, 0, 0], [0, 1, 0]],
    }


def test_logits_that_are_not_finite_are_never_scored():
    with pytest.raises(NonFiniteError):
        Accuracy().process({"label": torch.tensor([0])}, [{"logits": torch.tensor([torch.nan, 0])}])


@pytest.mark.parametrize(
    ("convention", "last", "expected"),
    [
        ("standard", -1, 1),
        ("any_part", -1, 2.5 / 3),
        ("present_parts", -1, 1.5 / 2),
        ("standard", -2, 2.5 / 3),
    ],
)
def test_part_iou_conventions(convention, last, expected):
    """Point 1 prefers another category's part. Point 3 is unlabelled (−1) or a scored stray (−2)."""
    metric = PartIoU(convention)
    metric.dataset_meta = {"part_owners": [0, 0, 0, 1]}
    logits = torch.tensor([[1.0, 0, 0, 0], [1, 0, 0, 2], [0, 1, 0, 0], [0, 1, 0, 0]])
    other = {"logits": torch.eye(4)[[3] * 4], "part": torch.full((4,), 3)}
    metric.process(
        {"label": torch.tensor([0, 1, 1])},
        [{"logits": logits, "part": torch.tensor([0, 0, 1, last])}, other, other],
    )
    scores = metric.evaluate(3)
    first, _, absent, other = scores.pop("per_part").values()
    assert (first["points"], first["IoU"]) == (2, 1 if convention == "standard" else 0.5)
    assert (absent["IoU"], other["right"]) == (None, 8)
    assert scores == {
        "instance_mIoU": pytest.approx((expected + 2) / 3),
        "class_mIoU": pytest.approx((expected + 1) / 2),
        "convention": convention,
    }
