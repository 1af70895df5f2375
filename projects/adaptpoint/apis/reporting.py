"""`results.json` files into tables and a page."""

import re
from collections.abc import Sequence
from pathlib import Path

from ..errors import require
from ..evaluation.comparison import compare, sections_as_csv
from ..evaluation.results import FILE_NAME, read_results
from ..io.files import PathLike, replacing


def report(
    results: Sequence[PathLike], out: PathLike | None = None, baseline: PathLike | None = None
) -> str:
    """Turn results into tables.

    Args:
        results: Results files, or folders to search for them.
        out: A folder for report.md, .tex, .csv and .html.
        baseline: A results file to take CE against.

    Returns:
        The tables as Markdown.
    """
    sections = compare([file for path in results for file in _results_files(Path(path))], baseline)
    tables = [table for section in sections for table in section.tables()]
    markdown = "\n\n".join(table.markdown() for table in tables) + "\n"
    if out is not None:
        from ..visualization.page import report_page  # matplotlib is slow to import

        forms = {"md": markdown, "tex": "\n\n".join(table.latex() for table in tables) + "\n"}
        for suffix, text in (
            forms | {"csv": sections_as_csv(sections), "html": report_page(sections)}
        ).items():
            with replacing(Path(out, f"report.{suffix}")) as scratch:
                scratch.write_text(text, encoding="utf-8")
    return markdown


def _results_files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    found = sorted(path.rglob(FILE_NAME))
    require(found, f"{path}: holds no {FILE_NAME}")
    found = [file for file in found if not _is_copy_beside_a_log(file, path)]
    return [file for file in found if not _is_of_a_pooled_fold(file, path)]


def _is_of_a_pooled_fold(file: Path, root: Path) -> bool:
    for inner in file.relative_to(root).parents:
        union = root / inner.parent / FILE_NAME
        if re.fullmatch(r"fold\d+", inner.name) and union.exists():
            return "folds" in read_results(union)
    return False


def _is_copy_beside_a_log(file: Path, root: Path) -> bool:
    is_log_folder = file.parent != root and re.fullmatch(r"\d{8}_\d{6}", file.parent.name)
    return bool(is_log_folder) and file.parent.with_name(FILE_NAME).exists()
