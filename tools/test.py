"""The same as `adaptpoint test`."""

import sys

from adaptpoint.cli import main

if __name__ == "__main__":
    sys.exit(main(["test", *sys.argv[1:]]))
