"""Which results are seeds of one row, and what each row is called."""

import json
from collections import Counter
from collections.abc import Callable, Iterable
from statistics import fmean, stdev
from typing import Any, NamedTuple, TypeVar

from ..configuration.settings import Flat, differing, spelled
from .results import Results

Item = TypeVar("Item")
Key = TypeVar("Key")
Figure = Callable[[Results], Any]  # a number of one run's results, or None

_SETTINGS_IN_A_NAME = 3


class Row(NamedTuple):
    """The runs of one recipe, which differ in their seeds."""

    name: str
    runs: list[Results]

    @property
    def source(self) -> str | None:
        """Where the row was published, or None if it was measured."""
        return self.runs[0].get("source")

    @property
    def protocol(self) -> str:
        """Without a published row's remark that it is inferred."""
        return self.runs[0]["protocol"].partition(" (")[0]

    def spread(self, figure: Figure) -> tuple[float | None, float | None]:
        """A figure's mean and sample deviation, as far as they exist."""
        values = [figure(run) for run in self.runs]
        if None in values:
            return None, None
        return fmean(values), stdev(values) if len(values) > 1 else None

    def cell(self, figure: Figure) -> str:
        """Those two in percent."""
        values = (f"{100 * value:.1f}" for value in self.spread(figure) if value is not None)
        return " ± ".join(values) or "-"


class Difference(NamedTuple):
    """One figure of a row less another row's. What could not be tested is None."""

    name: str
    against: str
    figure: str
    difference: float
    low: float | None
    high: float | None
    p_clouds: float | None
    p_seeds: float | None


def grouped(items: Iterable[Item], key: Callable[[Item], Key]) -> dict[Key, list[Item]]:
    """The items by their keys, in the order in which each key first comes."""
    groups: dict[Key, list[Item]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


def rows_of(runs: list[Results]) -> list[Row]:
    """Runs that differ in anything but their seeds stay apart, named by what differs."""
    rows = []
    for label, alike in grouped(runs, _label).items():
        recipes = list(grouped(alike, _recipe).values())
        keys = _telling_keys([same[0].get("settings") for same in recipes])
        for same in recipes:
            settings = same[0].get("settings")
            shown = _spelled({key: settings.get(key) for key in keys}) if settings else ""
            name = f"{label} ({shown})" if shown else label
            rows += [Row(name, seeds) for seeds in _one_of_each_seed(same)]
    return _numbered(rows)


def _label(run: Results) -> str:
    shots = f", {run['shots']}-shot" if run.get("shots") else ""
    parts = [f"{run.get('config') or 'unnamed'}{shots}", *map(str, run.get("test_time", ()))]
    checkpoint, epoch = run.get("checkpoint") or "", run.get("epoch")
    if checkpoint.startswith("best_"):  # each seed's best may come from another epoch
        parts.append(checkpoint.partition("_epoch_")[0].replace("_", " "))
    elif epoch != run.get("max_epochs"):
        parts.append(f"epoch {epoch} of {run.get('max_epochs')}")
    if run.get("changes"):
        parts.append(_spelled(run["changes"]))
    if not run["corruptions"]:
        parts.append("clean only")
    return " + ".join(parts)


def _recipe(run: Results) -> str:
    return json.dumps([run.get("recipe"), run.get("changes") or {}], sort_keys=True)


def _telling_keys(recipes: list[Flat | None]) -> list[str]:
    """The settings in which recipes differ. Format version 1 kept none."""
    known = [settings for settings in recipes if settings]
    return sorted({key for settings in known[1:] for key in differing(known[0], settings)})


def _spelled(settings: Flat) -> str:
    pairs = [f"{key}={spelled(value)}" for key, value in settings.items()]
    more = ", …" if len(pairs) > _SETTINGS_IN_A_NAME else ""
    return ", ".join(pairs[:_SETTINGS_IN_A_NAME]) + more


def _one_of_each_seed(runs: list[Results]) -> list[list[Results]]:
    """A repeat of a result counts once. Another result for the same seed is not another draw."""
    scores = {json.dumps([run.get("seed"), run["clean"], run["corruptions"]]): run for run in runs}
    by_seed = grouped(scores.values(), lambda run: run.get("seed")).values()
    turns = range(max(map(len, by_seed)))
    return [[same_seed[turn] for same_seed in by_seed if turn < len(same_seed)] for turn in turns]


def _numbered(rows: list[Row]) -> list[Row]:
    seen, numbered = Counter[str](), []
    for name, runs in rows:
        seen[name] += 1
        numbered.append(Row(name if seen[name] == 1 else f"{name} (variant {seen[name]})", runs))
    return numbered
