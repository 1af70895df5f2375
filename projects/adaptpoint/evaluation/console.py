"""One model's results as a plain-text table."""

from statistics import fmean

from ..geometry.corruptions import SEVERITIES
from .results import Results, by_protocol

_PROTOCOLS = {"full": "every point is fed", "crop": "added points are cut off, as in the paper"}
_SUITES = {
    "official": "official suite",
    "generated": "generated suite, not comparable with published scores",
}


def format_results(results: Results) -> str:
    tables = list(map(_format_protocol, by_protocol(results).values()))
    if perturbations := results["perturbations"]:
        tables.append(
            "\n".join(_row(name, _percent(score)) for name, score in perturbations.items())
        )
    return "\n\n".join(tables)


def _percent(value: float | None) -> str:
    return "-" if value is None else f"{100 * value:.1f}"


def _ratio(value: float | None) -> str:
    return "-" if value is None else f"{value:.3f}"


def _row(name: str, *cells: str) -> str:
    return (f"{name:<15}" + "".join(f"{cell:>8}" for cell in cells)).rstrip()


def _format_protocol(results: Results) -> str:
    clean = {results["metric"]: results} | results["other_metrics"]
    scores = ", ".join(f"{name.replace('_', ' ')} {m['clean']:.1%}" for name, m in clean.items())
    lines = [f"{results['dataset']}, {results['samples']:,} clouds", f"Clean: {scores}"]
    if convention := results["clean_details"].get("convention"):
        lines[-1] += f" ({convention} convention)"
    if results.get("test_time"):
        lines.insert(1, f"At test time: {', '.join(results['test_time'])}")
    if not results["corruptions"]:
        return "\n".join(lines)

    lines[0] += f"; {_SUITES[results['suite']]}"
    lines.insert(1, f"Protocol {results['protocol']}: {_PROTOCOLS[results['protocol']]}")
    header = _row("severity", *map(str, SEVERITIES), "mean", "CE", "RCE")
    lines += ["", header, "-" * len(header)]
    for name, levels in results["corruptions"].items():
        ratios = ((results[key] or {}).get(name) for key in ("CE", "RCE"))
        lines.append(_row(name, *map(_percent, [*levels, fmean(levels)]), *map(_ratio, ratios)))
    means = _percent(results["mOA"]), _ratio(results["mCE"]), _ratio(results["RmCE"])
    lines += ["-" * len(header), _row("mOA, mCE, RmCE", *[""] * len(SEVERITIES), *means)]
    return "\n".join([*lines, _baseline_note(results)])


def _baseline_note(results: Results) -> str:
    baseline = results["baseline"]
    if baseline is None:
        return "No baseline fits this suite; name a results.json with --baseline to get CE."
    note = f"CE is against {baseline['name']}, measured under protocol {baseline['protocol']}"
    if baseline["protocol"] == results["protocol"]:
        return f"{note}."
    return f"{note}: the add_* ratios compare different inputs."
