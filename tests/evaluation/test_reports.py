"""Rows side by side: names, baselines, published rows, paired tests, and the page."""

import csv
import json
import re
import shutil
import subprocess
from statistics import fmean

import numpy as np
import pytest
from scipy import stats

from adaptpoint import apis
from adaptpoint.errors import InputError
from adaptpoint.evaluation.baselines import PUBLISHED
from adaptpoint.evaluation.identities import readable_names
from adaptpoint.evaluation.pairing import paired_test, welch_p
from adaptpoint.evaluation.published import BENCHMARKS, published_rows
from adaptpoint.evaluation.robustness import Scores, summarize
from helpers import refusal, run

MISTAKES = {"plain": [range(9), range(12), range(2, 12)], "robust": [(1,), (1, 20), (3,)]}


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def methods(scored):
    for config, seeds in MISTAKES.items():
        for seed, wrong in enumerate(seeds):
            scored(f"{config}/seed{seed}", range(30), wrong, config=config, seed=seed)


def cells(markdown, table=0):
    """One table's rows, as dicts."""
    block = re.findall(r"(?:^\|.*\n)+", markdown, re.M)[table]
    header, _, *rows = ([c.strip() for c in row.split("|")[1:-1]] for row in block.splitlines())
    return [dict(zip(header, row, strict=True)) for row in rows]


def official(path, protocol="full", **changes):
    """A result on ModelNet-C with half the published DGCNN's errors, as version 1 wrote it."""
    dgcnn = PUBLISHED["ModelNet-C"]
    corruptions = {name: [(1 + mean) / 2] * 5 for name, mean in dgcnn.scores.corruptions.items()}
    results = dict(format_version=1, config="ours", dataset="ModelNet40", samples=2468, clean=0.94)
    results |= dict(suite="official", suite_identity="a", protocol=protocol)
    results |= dict(corruptions=corruptions, baseline=dgcnn.record())
    path.write_text(json.dumps(results | summarize(Scores.of(results), dgcnn.scores) | changes))
    return path


def test_rows_take_the_users_names_and_order_and_the_best_is_bold(methods, tmp_path, capsys):
    run("report", "Ours, lr=1=robust", "plain", "--baseline", "plain", "--out", "out")
    assert cells(capsys.readouterr().out)[0]["Clean"] == "95.6 ± 1.9"
    assert r"\textbf{95.6 $\pm$ 1.9}" in (tmp_path / "out/report.tex").read_text(encoding="utf-8")
    text = (tmp_path / "out/report.md").read_text(encoding="utf-8")
    assert [(row["Method"], row["Clean"]) for row in cells(text)] == [
        ("Ours, lr=1", "**95.6 ± 1.9**"),
        ("plain", "65.6 ± 5.1"),
    ]
    assert [row["mCE"] for row in cells(text, 1)] == ["**12.9 ± 5.6**", "100.0 ± 14.8"]
    assert cells(apis.report(["plain", "robust"], sort="mOA"))[0]["Method"] == "robust"


def test_a_baseline_is_a_folder_of_seeds_or_a_row(methods, scored, capsys):
    sources = [("Plain", "plain"), "robust"]
    text = apis.report(sources, baseline="plain")
    assert "against Plain (mean of 3 seeds)" in text
    assert apis.report(sources, baseline="Plain") == text
    assert "only in their seeds" in refusal(capsys, "report", "plain", "--baseline", ".")
    assert "no such row ('plain')" in refusal(capsys, "report", "plain", "--baseline", "plan")
    results = scored("new", range(30), (0, 1), baseline_folder="plain")
    assert results["mCE"] == pytest.approx(2 / fmean(map(len, MISTAKES["plain"])))


def test_the_tests_agree_with_scipys():
    binary = np.array([1.0] * 9 + [-1] * 2 + [0] * 30)
    assert paired_test(binary).p == pytest.approx(stats.binomtest(2, 11).pvalue)
    gaps = np.random.default_rng(0).normal(0.4, 1, 12)
    exact = stats.permutation_test((gaps,), np.mean, permutation_type="samples").pvalue
    low, high, p = paired_test(gaps)
    assert p == pytest.approx(exact, abs=0.01)
    assert (low, high) == pytest.approx(tuple(stats.ttest_1samp(gaps, 0).confidence_interval()))
    assert paired_test(np.zeros(5)) == (0, 0, 1)
    first, second = [0.8, 0.83, 0.81], [0.85, 0.9]
    assert welch_p(first, second) == pytest.approx(
        stats.ttest_ind(first, second, equal_var=False).pvalue
    )
    assert welch_p([1], second) is None and welch_p([1, 1], [2, 2]) is None


def test_a_paired_test_is_in_every_form(methods, tmp_path):
    text = apis.report(["robust", "plain"], "out", "plain", paired=True)
    wrong = {
        name: np.mean([np.isin(np.arange(30), list(some)) for some in seeds], 0)
        for name, seeds in MISTAKES.items()
    }
    low, high = stats.ttest_rel(wrong["plain"], wrong["robust"]).confidence_interval()
    interval = f"{100 * low:+.1f} to {100 * high:+.1f}"
    clean, _, errors = cells(text, 2)
    assert (clean["Method"], clean["Difference"], errors["Difference"]) == (
        "robust",
        "+30.0",
        "-87.1",
    )
    for form in ("md", "tex", "html"):
        assert interval in (tmp_path / f"out/report.{form}").read_text(encoding="utf-8")
    line = next(csv.DictReader((tmp_path / "out/report.csv").read_text().splitlines()))
    assert line["paired with"] == "plain" and float(line["Clean low"]) == pytest.approx(low)
    middle = fmean(float(line[f"mCE {end}"]) for end in ("low", "high"))
    assert middle == pytest.approx(float(line["mCE difference"]))
    assert "more than chance would explain" in (tmp_path / "out/report.html").read_text("utf-8")


@pytest.mark.parametrize("is_missing", [True, False])
def test_clouds_are_not_paired_without_a_runs_own_predictions(methods, tmp_path, is_missing):
    (tmp_path / "robust/seed1/predictions.npz").unlink()
    if not is_missing:
        shutil.copy("plain/seed1/predictions.npz", "robust/seed1")
    clean = cells(apis.report(["plain", "robust"], paired=True), 1)[0]
    assert (clean["Difference"], clean["95% interval"], clean["p, clouds"]) == ("+30.0", "-", "-")
    with pytest.raises(InputError, match="needs two rows"):
        apis.report(["plain"], paired=True)


def test_every_published_mean_is_that_of_its_row():
    runs = [row.runs[0] for name in BENCHMARKS for row in published_rows(name)]
    assert len(runs) > 60 and all(run["source"] and run["protocol"] for run in runs)
    for published in runs:
        figures = published.get("CE") or dict(published["error_rates"])
        mean = published.get("mCE") or figures.pop("all")
        assert fmean(figures.values()) == pytest.approx(mean, abs=7e-4)


@pytest.mark.parametrize(
    ("protocol", "best"), [("full", "Uni3D-B + PSFT + WOLFMix"), ("crop", "ours")]
)
def test_published_rows_join_an_official_suite_and_compete_in_their_protocol(
    tmp_path, protocol, best
):
    apis.report([official(tmp_path / "a.json", protocol)], "out", published=True)
    text = (tmp_path / "out/report.md").read_text(encoding="utf-8")
    rows = {row["Method"]: row for row in cells(text, 1)}
    adaptpoint = rows["RPC + AdaptPoint"]
    assert (adaptpoint["mCE"], adaptpoint["Protocol"]) == ("56.5", "crop (inferred)")
    assert f"{adaptpoint['Source']} Wang et al. 2023, Table 1" in text
    assert rows["ours"]["Source"] == "measured"
    assert [name for name, row in rows.items() if "**" in row["mCE"]] == [best]


@pytest.mark.parametrize(
    "change",
    [{"suite": "generated"}, {"samples": 100}, {"baseline": {"name": "mine", "protocol": "full"}}],
)
def test_published_rows_join_nothing_else(tmp_path, change):
    with pytest.raises(InputError, match="whole official suite"):
        apis.report([official(tmp_path / "a.json", **change)], published=True)


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
@pytest.mark.parametrize("packages", ["booktabs", "booktabs,graphicx"])
def test_the_latex_compiles(methods, tmp_path, packages):
    apis.report([(r"[a] & 5% \b_{$#^~<-1", "plain"), "robust"], "ours", "plain", paired=True)
    apis.report([], "theirs", published=True)
    (tmp_path / "paper.tex").write_text(
        rf"\documentclass{{article}}\usepackage{{{packages}}}\begin{{document}}"
        r"\input{ours/report}\input{theirs/report}\end{document}"
    )
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "paper.tex"]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert "graphicx" not in packages or r"Overfull \hbox" not in log


@pytest.mark.parametrize(
    ("origin", "shown"),
    [
        ("official", ""),
        ("seed 0", ""),
        ("seed 10", ", suite seed 10"),
        ("modelnet40_c official", ", modelnet40_c"),
        ("fog,jitter seed 2, 5 folds", ", fog,jitter, suite seed 2, 5 folds"),
        ("seed 0, only jitter", ", only jitter"),
    ],
)
def test_a_suites_name_keeps_all_but_digests_and_defaults(origin, shown):
    identity = f"a, b, 2468 x 64 points, labels 0123abcd, shapes 89abcdef, {origin}"
    assert readable_names([identity]) == {identity: f"a, b, 2,468 clouds of 64 points{shown}"}


def test_suites_that_differ_in_their_digests_alone_are_numbered(scored, tmp_path):
    scored("a", range(6))
    scored("b", range(6, 12))
    text = apis.report(["a", "b"], "out")
    assert re.findall(r"6 clouds of 16 points, jitter, test set (\d)", text) == ["1", "2"]
    for form in ("md", "tex", "html"):
        assert "labels " not in (tmp_path / f"out/report.{form}").read_text(encoding="utf-8")


def test_the_page_sums_up_pictures_the_mistakes_and_keeps_names_as_text(scored, tmp_path):
    results = scored("run", range(60), range(0, 52, 2))
    results["clean_details"]["mistakes"][0] |= {"name": "<i>a", "label": "<i>b"}
    results["clean_details"]["mistakes"][-1] |= {"predicted": "<i>c"}
    results |= {"config": "<i>d", "classes": ["<i>e", "<i>f", "<i>g"], "suite_identity": "<i>h"}
    (tmp_path / "run/results.json").write_text(json.dumps(results))
    apis.report(["run"], "out")
    page = (tmp_path / "out/report.html").read_text(encoding="utf-8")
    assert "<i>" not in page and set(re.findall(r"&lt;i&gt;(\w)", page)) == set("abcdefgh")
    assert page.index("right class to 34 of 60") < page.index("<table") < page.index("<dt>Recall")
    assert page.count("<figure><svg") == 24 and "2 without a picture" in page
    assert not re.search(r'<script|src=|href="[^#]|url\([^#]', page)
