"""Counts the device ops and bytes of one training step, on a pretend GPU. These are not times.

python -m benchmarks.traffic [CONFIG...] [--amp] [--batch 32] [--json] [--by op|place]
"""

import argparse
import json
import sys
from pathlib import Path

CONFIGS = ["yardstick", "adaptpoint_pointnext_scanobjectnn", "robust_pointnext_scanobjectnn"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("configs", nargs="*", default=CONFIGS, help="names, paths or `yardstick`")
    parser.add_argument("--amp", action="store_true", help="for the configs, not the yardstick")
    parser.add_argument("--batch", type=int, default=32)
    parser.add_argument("--points", type=int, default=2048)
    parser.add_argument("--by", choices=["op", "place"], help="also list the counts under each")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()

    sys.path.append(str(Path(__file__).parents[1] / "tests"))
    import pretend_cuda

    pretend_cuda.install()  # before anything imports torch
    from .counting import count_step, totals

    results = {}
    for config in options.configs:
        counts = count_step(config, options.batch, options.points, options.amp)
        results[config] = totals(counts)
        if options.json:
            continue
        print(_line(config, results[config]))
        for key in sorted({getattr(count, options.by) for count in counts} if options.by else ()):
            share = [count for count in counts if getattr(count, options.by) == key]
            print(_line(f"  {key}", totals(share)))
    if options.json:
        print(json.dumps(results))


def _line(label: str, total: dict[str, float]) -> str:
    return f"{label:56}{total['ops']:7,} ops{total['gigabytes']:9.2f} GB"


if __name__ == "__main__":
    main()
