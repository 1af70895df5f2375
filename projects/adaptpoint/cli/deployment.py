"""predict and export."""

import contextlib
import json
import sys
from argparse import Namespace
from collections import Counter
from typing import Any

from .arguments import add_columns, add_command, add_imports, add_up_axis


def add_commands(commands: Any) -> None:
    parser = add_command(commands, "predict", predict)
    parser.add_argument("checkpoint", help="a file, or the name of shipped weights")
    parser.add_argument(
        "files", nargs="+", metavar="FILE", help="point clouds, meshes, or folders of them"
    )
    parser.add_argument(
        "--top-k", type=int, default=3, metavar="K", help="classes to list; default: 3"
    )
    parser.add_argument("--category", help="for a part segmenter: what the objects are")
    parser.add_argument(
        "--json", action="store_true", help="print a list with one object for each file"
    )
    add_columns(parser)
    _add_shared(parser)

    parser = add_command(commands, "export", export)
    parser.add_argument("checkpoint", help="a file, or the name of shipped weights")
    parser.add_argument("out", metavar="OUT.onnx")
    _add_shared(parser)


def _add_shared(parser: Any) -> None:
    add_up_axis(parser, "of the scans; default: that of the training data")
    add_imports(parser)


def predict(args: Namespace) -> int:
    """Label scans, or their points, from a checkpoint alone."""
    from ..apis import PointCloudInferencer
    from ..progress import printable

    with contextlib.redirect_stdout(sys.stderr):  # whatever a library prints is not an answer
        inferencer = PointCloudInferencer(args.checkpoint)
        answers = inferencer(
            args.files,
            top_k=args.top_k,
            up_axis=args.up_axis,
            category=args.category,
            columns=args.columns,
        )
    if args.json:
        print(json.dumps(answers["predictions"]))
    for prediction in () if args.json else answers["predictions"]:
        print(printable(f"{prediction['file']}: {_summary(prediction)}{_remark(prediction)}"))
    for error in answers["errors"]:
        print(f"adaptpoint: error: {printable(error)}", file=sys.stderr)
    return 1 if answers["errors"] else 0


def _remark(prediction: dict[str, Any]) -> str:
    meanings = {
        "dropped_rows": "NaN or infinite rows dropped",
        "set_aside": "stray points set aside",
    }
    counts = [
        f"{meaning}: {prediction[key]:,}" for key, meaning in meanings.items() if prediction[key]
    ]
    return f" ({'; '.join(counts)})" if counts else ""


def _summary(prediction: dict[str, Any]) -> str:
    if "parts" not in prediction:
        return ", ".join(
            f"{ranked['label']} {ranked['score']:.3f}" for ranked in prediction["top_k"]
        )
    counts = Counter(prediction["parts"])
    return ", ".join(
        f"{name}: {counts[n]} points" for n, name in enumerate(prediction["part_names"])
    )


def export(args: Namespace) -> None:
    """Write a classifier and its preprocessing as ONNX, checked against PyTorch."""
    from .. import apis

    difference = apis.export(args.checkpoint, args.out, args.up_axis)
    print(
        f"Wrote {args.out}. "
        f"Its scores are within {difference:.1e} of PyTorch's on the check clouds."
    )
