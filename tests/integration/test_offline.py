import subprocess
import sys

import pytest

from helpers import TINY_ADAPTPOINT, as_flags

DEMO = """
import os, sys

def unplugged(event, details):
    if event in ("socket.connect", "socket.sendto", "socket.getaddrinfo", "socket.gethostbyname"):
        print("reached for the network:", event, details, file=sys.stderr, flush=True)
        os._exit(2)  # an exception could be swallowed

sys.addaudithook(unplugged)
from adaptpoint.cli import main

name, flags = "adaptpoint_pointnext_synthetic", sys.argv[1:]
main(["train", name, "--epochs", "1", "--work-dir", "run", *flags])
main(["show", "imitator", name, "run/epoch_1.pth", "--count", "1", "--out", "a.png", *flags])
main(["--help"])
"""


@pytest.mark.slow
def test_import_help_and_the_demo_need_no_network(tmp_path):
    command = [sys.executable, "-c", DEMO, *as_flags(TINY_ADAPTPOINT)]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert (tmp_path / "a.png").exists() and "usage: adaptpoint" in done.stdout
