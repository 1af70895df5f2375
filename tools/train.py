"""The same as `adaptpoint train`."""

import sys

from adaptpoint.cli import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
