"""Runs every test that is marked `gpu` on the pretend devices, in a process of its own."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from pretend_cuda import shim

TESTS = Path(__file__).parents[1]


@pytest.mark.slow
def test_the_gpu_tests_pass_on_the_pretend_devices():
    if why := shim.obstacle():
        pytest.skip(why)
    paths = filter(None, [str(TESTS), os.environ.get("PYTHONPATH")])
    done = subprocess.run(
        [sys.executable, "-m", "pretend_cuda", "pytest", "-m", "gpu", "--tb=short", "-rsf"],
        cwd=TESTS.parent,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(paths)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout[-6000:] + done.stderr[-2000:]
    assert not re.search("needs a GPU|runs on the pretend device", done.stdout)
