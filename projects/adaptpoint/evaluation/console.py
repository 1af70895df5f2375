"""One model's results as a plain-text table."""

from statistics import fmean
from typing import Any

from ..configuration.settings import spelled
from ..geometry.corruptions import SEVERITIES
from ..progress import printable
from .results import FILE_NAME, Results, by_protocol

_PROTOCOLS = {"full": "every point is fed", "crop": "added points are cut off, as in the paper"}
_SUITES = {
    "official": "official suite",
    "generated": "generated suite, not comparable with published scores",
}
_CLASSES_SHOWN = 10
_PARTS_SHOWN = 20
_MISTAKES_SHOWN = 5


def format_results(results: Results) -> str:
    """A table for each protocol that was scored, with what it was scored on."""
    tables = ["\n".join(_protocol_lines(scored)) for scored in by_protocol(results).values()]
    if perturbations := results.get("perturbations"):
        tables.append("\n".join(_aligned([[k, _percent(v)] for k, v in perturbations.items()])))
    if "per_class" in results["clean_details"]:
        details = results["clean_details"]
        tables.append("\n".join(_class_lines(details["per_class"])))
        if details["mistakes"]:
            tables.append("\n".join(_mistake_lines(details["mistakes"])))
    if per_part := results["clean_details"].get("per_part"):
        tables.append("\n".join(_part_lines(per_part)))
    return "\n\n".join(tables)


def _percent(value: float | None) -> str:
    return "-" if value is None else f"{100 * value:.1f}"


def _ratio(value: float | None) -> str:
    return "-" if value is None else f"{value:.3f}"


def _aligned(rows: list[list[str]], cell_width: int = 8) -> list[str]:
    width = max(len(row[0]) for row in rows)
    return [
        name.ljust(width) + "".join(cell.rjust(cell_width) for cell in cells)
        for name, *cells in rows
    ]


def _class_lines(per_class: dict[str, dict[str, Any]]) -> list[str]:
    """Of many classes, only those with the lowest recall."""
    names = [name for name, scores in per_class.items() if scores["samples"]]
    heading = "class"
    if len(names) > _CLASSES_SHOWN:
        names = sorted(names, key=lambda name: per_class[name]["recall"])[: _CLASSES_SHOWN // 2]
        heading = "weakest classes"
    rows = [[heading, "clouds", "precision", "recall"]]
    for name in names:
        scores = per_class[name]
        shares = _percent(scores["precision"]), _percent(scores["recall"])
        rows.append([printable(name), f"{scores['samples']:,}", *shares])
    return _aligned(rows, 11)


def _part_lines(per_part: dict[str, dict[str, Any]]) -> list[str]:
    """Of many parts, only those with the lowest IoU."""
    names = [name for name, scores in per_part.items() if scores["IoU"] is not None]
    heading = "part"
    if len(names) > _PARTS_SHOWN:
        names = sorted(names, key=lambda name: per_part[name]["IoU"])[: _PARTS_SHOWN // 2]
        heading = "weakest parts"
    rows = [
        [printable(name), f"{per_part[name]['points']:,}", _percent(per_part[name]["IoU"])]
        for name in names
    ]
    return _aligned([[heading, "points", "IoU"], *rows], 11)


def _mistake_lines(mistakes: list[dict[str, Any]]) -> list[str]:
    heading = f"Wrong: {len(mistakes):,}"
    if len(mistakes) > _MISTAKES_SHOWN:
        heading += f", all named in {FILE_NAME}. The most confident:"
    line = "  {name}: {label} taken for {predicted} ({confidence:.0%})"
    return [heading, *(printable(line.format(**wrong)) for wrong in mistakes[:_MISTAKES_SHOWN])]


def _certainty_lines(results: Results) -> list[str]:
    lines, details = [], results["clean_details"]
    if folds := results.get("folds"):
        lines.append(f"Pooled from {len(folds)} folds: {', '.join(f'{s:.1%}' for s in folds)}")
    if "accuracy_interval" in details:
        low, high = details["accuracy_interval"]
        line = f"95% interval of the accuracy {low:.1%} to {high:.1%}"
        line += f"; calibration error {details['calibration_error']:.3f}"
        if "unknown_share" in details:
            line += f"; {details['unknown_share']:.1%} called unknown"
        lines.append(line)
    return lines


def _protocol_lines(results: Results) -> list[str]:
    lines = [f"{results['dataset']}, {results['samples']:,} clouds"]
    if results["corruptions"]:
        lines[0] += f"; {_SUITES[results['suite']]}"
        lines.append(f"Protocol {results['protocol']}: {_PROTOCOLS[results['protocol']]}")
    if repeated := results.get("samples_trained_on"):
        lines.append(f"{repeated} of these clouds are in the benchmark's training set too")
    if shots := results.get("shots"):
        lines.append(f"{shots}-shot: trained on so many clouds of each class")
    if results.get("test_time"):
        lines.append(f"At test time: {', '.join(results['test_time'])}")
    if changes := results.get("changes"):
        changed = (f"{key}={spelled(value)}" for key, value in changes.items())
        lines.append(f"Changed from the checkpoint's settings: {', '.join(changed)}")
    metrics = {results["metric"]: results} | results["other_metrics"]
    scores = ", ".join(f"{name.replace('_', ' ')} {m['clean']:.1%}" for name, m in metrics.items())
    convention = results["clean_details"].get("convention")
    lines.append(f"Clean: {scores}" + (f" ({convention} convention)" if convention else ""))
    lines += _certainty_lines(results)
    if results["corruptions"]:
        lines += ["", *_corruption_table(results), *_notes(results)]
    return lines


def _corruption_table(results: Results) -> list[str]:
    ratios = {key: mean for key, mean in (("CE", "mCE"), ("RCE", "RmCE")) if results[key]}
    rows = [["severity", *map(str, SEVERITIES), "mean", *ratios]]
    for name, levels in results["corruptions"].items():
        scores = map(_percent, [*levels, fmean(levels)])
        rows.append([name, *scores, *(_ratio(results[key][name]) for key in ratios)])
    means = _percent(results["mOA"]), *(_ratio(results[mean]) for mean in ratios.values())
    rows.append([", ".join(["mOA", *ratios.values()]), *[""] * len(SEVERITIES), *means])
    header, *body, last = _aligned(rows)
    return [header, "-" * len(header), *body, "-" * len(header), last]


def _notes(results: Results) -> list[str]:
    notes = []
    if rates := results.get("error_rates"):
        figures = ", ".join(f"{group} {rate:.1%}" for group, rate in rates.items())
        by_class = results["other_metrics"].get("class_accuracy", {}).get("error_rates")
        notes.append(
            f"Error rate: {figures}" + (f"; mER {by_class['all']:.1%}" if by_class else "")
        )
    if (baseline := results["baseline"]) is not None:
        note = f"CE is against {baseline['name']}, measured under protocol {baseline['protocol']}"
        alike = baseline["protocol"] == results["protocol"]
        notes.append(f"{note}." if alike else f"{note}: the add_* ratios compare different inputs.")
    return notes or ["No baseline fits this suite; name a results.json with --baseline to get CE."]
