"""Two pretend CUDA devices with real numerics, on the pinned torch.

With `tests` on PYTHONPATH, `python -m pretend_cuda MODULE [ARGUMENTS...]` runs a module with them,
such as `adaptpoint train ...` or `pytest -m gpu`. `is_cuda` branches, CUDA autocast, fused
optimisers and DDP then run unchanged. The devices refuse what CUDA would, and count each op and
each wait. They cannot show a kernel's real behaviour, races, memory use or time.
"""

import os
import sys
from pathlib import Path

from . import shim


def install() -> None:
    """Add the devices to this process, for good. Call it before torch is imported."""
    if is_installed():
        return
    shim.load()
    from . import aten, collectives, runtime, triton_twins

    aten.install()
    runtime.install()
    collectives.install()
    triton_twins.install()
    # Distributed workers that this process starts get the devices too.
    here = Path(__file__).parent
    paths = [here / "workers", here.parent, os.environ.get("PYTHONPATH")]
    os.environ["PYTHONPATH"] = os.pathsep.join(str(path) for path in paths if path)


def is_installed() -> bool:
    return f"{__name__}.aten" in sys.modules
