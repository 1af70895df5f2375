"""The contents of `attacks.json` as tables."""

from collections.abc import Iterator
from typing import Any

from ..evaluation.diagnosis import wilson_interval
from ..evaluation.tables import Table

_TITLES = {
    "white-box": "White-box, unaware of the defence",
    "adaptive": "Adaptive, through the defence",
    "transfer": "Transfer from {source}",
}


def attack_tables(results: dict[str, Any]) -> Iterator[Table]:
    """For each threat model: accuracy, and without a defence, target hits and distances."""
    for threat, title in _TITLES.items():
        rows = [row for row in results["rows"] if row["threat"] == threat]
        if not rows:
            continue
        names, title = list(rows[0]["attacks"]), title.format(source=rows[0]["source"])
        yield Table(
            f"{title}: accuracy (%) on {results['clouds']}",
            ["Model", "Defence", "clean", *names],
            [[row["model"], row["defense"], *_accuracies(row)] for row in rows],
            words=frozenset({1}),
            note=_note(rows, results["samples"]),
        )
        if bare := [row for row in rows if row["defense"] == "none"]:
            yield Table(
                f"{title}: target hits (%) / mean distance, undefended",
                ["Model", *names],
                [[row["model"], *map(_hits_and_distance, row["attacks"].values())] for row in bare],
            )


def _note(rows: list[dict[str, Any]], samples: int) -> str:
    low, high = wilson_interval(samples // 2, samples)
    steps = dict.fromkeys(step for row in rows for step in row.get("defense_steps", ()))
    defenses = f" Defences: {'; '.join(steps)}." if steps else ""
    return f"A 95% interval is at most {100 * (high - low):.1f} points wide.{defenses}"


def _accuracies(row: dict[str, Any]) -> list[str]:
    scores = [row["clean"], *(attack["accuracy"] for attack in row["attacks"].values())]
    return [f"{100 * score:.1f}" for score in scores]


def _hits_and_distance(scores: dict[str, Any]) -> str:
    hits = "-" if scores["target_hits"] is None else f"{100 * scores['target_hits']:.1f}"
    return f"{hits} / {scores['distance']:.2g}"
