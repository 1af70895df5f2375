import shutil
import subprocess

import pytest

from adaptpoint.evaluation.tables import Table
from helpers import TINY_PLAIN, as_flags, refusal, run

AWKWARD = ["[1] λ≤0.5 & 100%", r"*\input{x} #_$^~", '中文 ę é "a" --b !`', "😀 ð →"]


def compiles(folder):
    """False if there is no TeX to ask."""
    if not shutil.which("pdflatex"):
        return False
    (folder / "paper.tex").write_text(
        r"\documentclass{article}\usepackage{booktabs,graphicx}"
        r"\begin{document}\listoftables\input{report}\end{document}"
    )
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "paper"]
    for _ in range(2):  # the second reads the captions back
        done = subprocess.run(command, cwd=folder, capture_output=True, errors="replace")
        assert done.returncode == 0, done.stdout
    return True


def test_any_name_compiles_in_a_cell_and_in_a_caption(tmp_path):
    table = Table(" ".join(AWKWARD), ["Method"], [[name] for name in AWKWARD], frozenset({(2, 0)}))
    assert r"{[}1{]} $\lambda$$\leq$0.5 \& 100\%" in table.latex()
    (tmp_path / "report.tex").write_text(table.latex(), encoding="utf-8")
    if not compiles(tmp_path):
        pytest.skip("needs pdflatex")


@pytest.mark.slow
def test_two_commands_take_two_methods_over_three_seeds_to_a_paired_table(tmp_path):
    names = "plain_pointnext_synthetic", "rsmix_pointnext_synthetic"
    flags = "--epochs", 1, "--suite", "jitter", "--work-dir", tmp_path, *as_flags(TINY_PLAIN)
    run("train", *names, "--seeds", 0, 1, 2, *flags)
    rows = (f"{row}={tmp_path / name}" for row, name in zip(AWKWARD, names, strict=False))
    run("report", *rows, "--baseline", AWKWARD[0], "--paired", "--out", tmp_path)
    latex = (tmp_path / "report.tex").read_text(encoding="utf-8")
    assert latex.count(" & 3 & ") == 4  # two rows of three runs, in the scores and in the errors
    assert all(part in latex for part in (r"$\pm$", "p, seeds", "mean of 3 seeds"))
    compiles(tmp_path)


@pytest.mark.parametrize(
    ("more", "message"),
    [
        (["plain_pointnext_synthetic"], "two of the configs are called"),
        (["plain_nothing_synthetic"], "'nothing' is no backbone"),
        (["--subset-seed", 1], "goes with --shots"),
    ],
)
def test_every_config_is_read_before_the_first_trains(tmp_path, capsys, more, message):
    flags = "--work-dir", tmp_path / "run"
    assert message in refusal(capsys, "train", "plain_pointnext_synthetic", *more, *flags)
    assert not (tmp_path / "run").exists()
