"""`results.json` files into tables and a page."""

from collections.abc import Sequence
from pathlib import Path

from ..errors import require
from ..evaluation.comparison import compare, sections_as_csv
from ..evaluation.results import FILE_NAME
from ..io.files import PathLike, replacing
from ..visualization.page import report_page


def report(
    results: Sequence[PathLike], out: PathLike | None = None, baseline: PathLike | None = None
) -> str:
    """Returns the tables as Markdown, and writes report.md, .tex, .csv and .html into `out`.

    A folder among `results` stands for the outermost results files in it.
    """
    sections = compare([file for path in results for file in _results_files(Path(path))], baseline)
    tables = [table for section in sections for table in section.tables()]
    markdown = "\n\n".join(table.markdown() for table in tables) + "\n"
    if out is not None:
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
    folders = {file.parent for file in found}
    return [file for file in found if folders.isdisjoint(file.parent.parents)]
