"""Prints the tables of docs/speed.md.

python -m benchmarks.speed [--device cuda] [SECTION ...]
"""

import argparse

from adaptpoint.engine.devices import keep_freed_pages

from . import commands, operations, training

SECTIONS = {
    section.__name__: section
    for section in (
        *(
            training.adaptpoint_step,
            training.networks,
            operations.searches,
            operations.augmentations,
        ),
        *(training.segmentation, commands.attacks, commands.commands),
    )
}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("sections", nargs="*", help=f"any of: {' '.join(SECTIONS)}; default: all")
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    args = parser.parse_args()
    if unknown := set(args.sections) - set(SECTIONS):
        parser.error(f"no section {min(unknown)}")
    keep_freed_pages()  # for the peers too
    for name in args.sections or SECTIONS:
        for table in SECTIONS[name](args.device):
            print(table.markdown(), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
