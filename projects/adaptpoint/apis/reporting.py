"""`results.json` files into tables and a page."""

from collections.abc import Sequence
from pathlib import Path

from ..evaluation.comparison import Source, compare
from ..evaluation.sections import sections_as_csv
from ..io.files import PathLike, replacing


def report(
    results: Sequence[Source],
    out: PathLike | None = None,
    baseline: PathLike | None = None,
    *,
    published: bool = False,
    paired: bool = False,
    sort: str | None = None,
) -> str:
    """Turn results into tables.

    Args:
        results: Results files, or folders to search for them, in the order of their rows. A pair
            `(name, path)` gives its rows that name, in place of their config's.
        out: A folder for report.md, .tex, .csv and .html.
        baseline: What to take CE against anew: a results file, a folder of one recipe's seeds, or
            the name of a row. Seeds are averaged.
        published: Whether the papers' rows join the tables of official suites. Without any
            results, they are given alone.
        paired: Whether to test each row against the baseline's row, or else the first.
        sort: "clean", "mOA" or "mCE" puts the best row first.

    Returns:
        The tables as Markdown for a terminal. Only the files mark the best figures.
    """
    sections = compare(results, baseline, published, paired, sort)
    tables = [table for section in sections for table in section.tables()]
    if out is not None:
        from ..visualization.page import report_page  # matplotlib is slow to import

        forms = {
            "md": "\n\n".join(table.markdown() for table in tables) + "\n",
            "tex": "\n\n".join(table.latex() for table in tables) + "\n",
            "csv": sections_as_csv(sections),
            "html": report_page(sections),
        }
        for suffix, text in forms.items():
            with replacing(Path(out, f"report.{suffix}")) as scratch:
                scratch.write_text(text, encoding="utf-8")
    return "\n\n".join(table._replace(bold=frozenset()).markdown() for table in tables) + "\n"
