"""Builds and loads shim.cpp, which uses torch's internals and so suits one version of it."""

import ctypes
import hashlib
import importlib.metadata
import importlib.util
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

_SOURCE = Path(__file__).with_suffix(".cpp")
_ROOT = Path(__file__).parents[2]


def _torch_folder():
    return Path(importlib.util.find_spec("torch").origin).parent


def obstacle():
    """Why the pretend devices cannot run here, or None."""
    pinned = re.search(r"^torch==([\d.]+)", (_ROOT / "requirements/pinned.txt").read_text(), re.M)[
        1
    ]
    if sys.platform != "linux" or not shutil.which("g++"):
        return "the pretend device needs Linux and g++"
    if importlib.metadata.version("torch").partition("+")[0] != pinned:
        return f"the pretend device needs torch {pinned}"
    if importlib.util.find_spec("triton") is None:
        return "the pretend device needs Triton"
    return None


def load():
    if why := obstacle():
        raise SystemExit(why)
    if "torch" in sys.modules:
        raise RuntimeError("the pretend device must be installed before torch is imported")
    torch = _torch_folder()
    digest = hashlib.sha1(_SOURCE.read_bytes() + bytes(torch) + (torch / "version.py").read_bytes())
    library = _SOURCE.parent / "__pycache__" / f"shim_{digest.hexdigest()[:12]}.so"
    if not library.exists():
        library.parent.mkdir(exist_ok=True)
        unfinished = library.with_suffix(f".{os.getpid()}")
        compiling = ["g++", "-std=c++20", "-shared", "-fPIC", f"-I{torch}/include", _SOURCE]
        linking = [f"-L{torch}/lib", f"-Wl,-rpath,{torch}/lib", "-ltorch_cpu", "-lc10"]
        subprocess.check_call([*compiling, *linking, "-o", unfinished])
        unfinished.replace(library)
    loaded = ctypes.CDLL(str(library))
    importlib.import_module("torch")
    loaded.claim_the_devices()
