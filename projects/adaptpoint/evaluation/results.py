"""The `results.json` file. docs/scoring.md describes its keys."""

import json
from typing import Any

from ..errors import InputError, require
from ..geometry.corruptions import CORRUPTIONS, SEVERITIES
from ..io.files import PathLike, read_text, replacing

FORMAT_VERSION = 1
FILE_NAME = "results.json"
Results = dict[str, Any]

_REQUIRED = (
    "format_version",
    "samples",
    "clean",
    "corruptions",
    "protocol",
    "suite",
    "suite_identity",
)


def write_results(results: Results, path: PathLike) -> None:
    with replacing(path) as scratch:
        scratch.write_text(json.dumps(results, indent=1, allow_nan=False) + "\n", encoding="utf-8")


def read_results(path: PathLike) -> Results:
    try:
        results = json.loads(read_text(path))
    except json.JSONDecodeError as error:
        raise InputError(f"{path}: is not JSON ({error})") from None
    require(isinstance(results, dict), f"{path}: is not a results file")
    if missing := [key for key in _REQUIRED if key not in results]:
        raise InputError(f"{path}: is not a results file: it has no {missing[0]!r}")
    require(
        results["format_version"] in range(1, FORMAT_VERSION + 1),
        f"{path}: was written by a newer adaptpoint; upgrade to read it",
    )
    for scored in by_protocol(results).values():
        require(
            _is_well_formed(scored), f"{path}: its scores are not fractions, five to a corruption"
        )
    return results


def by_protocol(results: Results) -> dict[str, Results]:
    """The file as it would be had each of its protocols been the one asked for."""
    others = results.get("other_protocols", {})
    return {results["protocol"]: results} | {
        name: results | own | {"protocol": name} for name, own in others.items()
    }


def _is_well_formed(results: Results) -> bool:
    corruptions = results["corruptions"]
    if not isinstance(corruptions, dict) or set(corruptions) not in (set(), set(CORRUPTIONS)):
        return False
    if not all(
        isinstance(row, list) and len(row) == len(SEVERITIES) for row in corruptions.values()
    ):
        return False
    scores = [results["clean"], *(score for row in corruptions.values() for score in row)]
    return all(isinstance(score, int | float) and 0 <= score <= 1 for score in scores)
