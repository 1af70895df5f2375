"""predict and export."""

import contextlib
import json
import sys
from argparse import Namespace
from collections import Counter
from pathlib import Path
from typing import Any

from ..catalog import checkpoint_path
from ..errors import require
from .arguments import add_columns, add_command, add_imports, add_label_field, add_up_axis

_TABLE_COLUMNS = (
    *("file", "label", "score", "novelty", "unknown"),
    *("up_axis", "dropped_rows", "set_aside"),
)


def add_commands(commands: Any) -> None:
    parser = add_command(commands, "predict", predict)
    parser.add_argument("checkpoint", help="a file, or the name of shipped weights")
    parser.add_argument(
        "files", nargs="+", metavar="FILE", help="point clouds, meshes, or folders of them"
    )
    parser.add_argument(
        "--top-k", type=int, default=3, metavar="K", help="classes to list; default: 3"
    )
    parser.add_argument("--category", help="for a part segmenter of several: what the objects are")
    parser.add_argument(
        "--out", metavar="D", help="for a part segmenter: a folder for labelled copies of the files"
    )
    add_label_field(parser, "in those copies; default: that of the training files, or label")
    parser.add_argument(
        "--overwrite", action="store_true", help="let the copies replace files that are no inputs"
    )
    parser.add_argument(
        "--json", action="store_true", help="print a list with one object for each file"
    )
    parser.add_argument(
        "--embedding", action="store_true", help="with --json: the features that the head reads"
    )
    parser.add_argument(
        "--csv", metavar="FILE", help="also write a table, with a row for each file"
    )
    add_columns(parser)
    _add_shared(parser)

    parser = add_command(commands, "export", export)
    parser.add_argument("checkpoint", help="a file, or the name of shipped weights")
    parser.add_argument("out", metavar="OUT.onnx")
    parser.add_argument(
        "--float64",
        action="store_true",
        help="take float64 points, so that survey coordinates go in as they are; default: float32",
    )
    _add_shared(parser)


def _add_shared(parser: Any) -> None:
    add_up_axis(parser, "of the scans; default: that of the training data")
    add_imports(parser)


def predict(args: Namespace) -> int:
    """Label scans, or their points, from a checkpoint alone."""
    from ..apis import PointCloudInferencer
    from ..progress import printable

    require(args.json or not args.embedding, "--embedding is printed with --json only")
    if args.csv:
        _check_is_no_input(
            Path(args.csv), [checkpoint_path(args.checkpoint), *map(Path, args.files)]
        )
    with contextlib.redirect_stdout(sys.stderr):  # whatever a library prints is not an answer
        inferencer = PointCloudInferencer(args.checkpoint)
        answers = inferencer(
            args.files,
            top_k=args.top_k,
            up_axis=args.up_axis,
            category=args.category,
            columns=args.columns,
            embedding=args.embedding,
            out=args.out,
            label_field=args.label_field,
            overwrite=args.overwrite,
        )
    if args.json:
        print(json.dumps(answers["predictions"]))
    for prediction in () if args.json else answers["predictions"]:
        print(printable(f"{prediction['file']}: {_summary(prediction)}{_remark(prediction)}"))
    for error in answers["errors"]:
        print(f"adaptpoint: error: {printable(error)}", file=sys.stderr)
    if args.csv:
        copies = [Path(answer["out"]) for answer in answers["predictions"] if "out" in answer]
        _check_is_no_input(Path(args.csv), copies)
        _write_table(args.csv, answers["predictions"])
    return 1 if answers["errors"] else 0


def _check_is_no_input(table: Path, inputs: list[Path]) -> None:
    """A table is a `.csv` as some scans are, so a folder of scans would take it for one."""
    from ..io.scans import READERS, scan_files

    require(not table.is_dir(), f"{table}: is a folder; --csv takes the name of a file")
    for path in inputs:
        is_inside = path.is_dir() and table.resolve().is_relative_to(path.resolve())
        require(
            not (is_inside and table.suffix.lower() in READERS),
            f"{table}: would be read as one of the scans in {path}; write the table elsewhere",
        )
        for file in scan_files(path) if path.is_dir() else [path]:
            require(
                not (table.exists() and file.exists() and table.samefile(file)),
                f"{table}: is one of the inputs; write the table elsewhere",
            )


def _write_table(path: str, predictions: list[dict[str, Any]]) -> None:
    from ..evaluation.tables import as_csv
    from ..io.files import replacing

    rows = [[prediction[key] for key in _TABLE_COLUMNS] for prediction in predictions]
    with replacing(path) as scratch:
        # Without the byte-order mark, Excel reads names in the system's own code page.
        scratch.write_text(as_csv([_TABLE_COLUMNS, *rows]), encoding="utf-8-sig")


def _remark(prediction: dict[str, Any]) -> str:
    meanings = {
        "dropped_rows": "NaN or infinite rows dropped",
        "set_aside": "stray points set aside",
    }
    remarks = [] if prediction["novelty"] is None else [f"novelty {prediction['novelty']:.2f}"]
    remarks.append(f"{prediction['up_axis']} taken as up")
    remarks += [
        f"{meaning}: {prediction[key]:,}" for key, meaning in meanings.items() if prediction[key]
    ]
    if "out" in prediction:
        remarks.append(f"wrote {prediction['label_field']} to {prediction['out']}")
    return f" ({'; '.join(remarks)})"


def _summary(prediction: dict[str, Any]) -> str:
    if "parts" not in prediction:
        ranking = ", ".join(
            f"{ranked['label']} {ranked['score']:.3f}" for ranked in prediction["top_k"]
        )
        return f"unknown; nearest: {ranking}" if prediction["unknown"] else ranking
    counts = Counter(prediction["parts"])
    names = prediction["part_names"]
    if "out" in prediction:
        pairs = zip(names, prediction["part_labels"], strict=True)
        names = [name if name == str(label) else f"{name} ({label})" for name, label in pairs]
    return ", ".join(f"{name}: {counts[n]} points" for n, name in enumerate(names))


def export(args: Namespace) -> None:
    """Write a model and its preprocessing as ONNX, checked against PyTorch."""
    from .. import apis

    difference = apis.export(args.checkpoint, args.out, args.up_axis, args.float64)
    print(
        f"Wrote {args.out}. "
        f"Its scores are within {difference:.1e} of PyTorch's on the check clouds."
    )
