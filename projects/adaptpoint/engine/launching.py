"""Joins the processes that torchrun, srun or mpirun started into one job, on CPUs too."""

import atexit
import gc
import os
import subprocess
from collections.abc import Mapping
from typing import Any

import torch
from mmengine import dist

from ..errors import InputError, require

# For each launcher, its own names for RANK, LOCAL_RANK and WORLD_SIZE.
_VARIABLES = {
    "pytorch": ("RANK", "LOCAL_RANK", "WORLD_SIZE"),
    "slurm": ("SLURM_PROCID", "SLURM_LOCALID", "SLURM_NTASKS"),
    "mpi": ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_LOCAL_RANK", "OMPI_COMM_WORLD_SIZE"),
}


def detect_launcher() -> str:
    """Whichever started several copies of this process, or "none".

    A batch script sees `SLURM_NTASKS` though it runs once, so for Slurm the step's count decides.
    """
    counts = {
        "pytorch": "WORLD_SIZE",
        "slurm": "SLURM_STEP_NUM_TASKS",
        "mpi": "OMPI_COMM_WORLD_SIZE",
    }
    return next(
        (name for name, count in counts.items() if int(os.environ.get(count, 1)) > 1), "none"
    )


def join_job(launcher: str, dist_cfg: Mapping[str, Any]) -> None:
    """Start the process group, unless the launcher is "none" or there is one already."""
    if launcher == "none" or dist.is_distributed():
        return
    require(
        launcher in _VARIABLES, f"the launcher must be none, {', '.join(_VARIABLES)}: {launcher!r}"
    )
    options = dict(dist_cfg)
    os.environ.update(job_variables(launcher, os.environ, options.pop("port", None)))
    if torch.cuda.is_available():
        dist.init_dist("pytorch", **options)
    else:  # mmengine's launchers would call CUDA
        options["backend"] = "gloo"
        torch.distributed.init_process_group(**options)
    atexit.register(_leave_process_group)


def job_variables(
    launcher: str, given: Mapping[str, str], port: int | None = None
) -> dict[str, str]:
    """The environment that torch's process group reads, from the launcher's own."""
    if missing := [name for name in _VARIABLES[launcher][::2] if name not in given]:
        raise InputError(f"the launcher is {launcher}, but it has not set {missing[0]}")
    pairs = zip(_VARIABLES["pytorch"], _VARIABLES[launcher], strict=True)
    variables = {ours: given.get(theirs, "0") for ours, theirs in pairs}
    address, usual_port = given.get("MASTER_ADDR"), 29500
    if launcher == "slurm":
        address = address or _first_host(given)
        # Jobs and steps can share a machine.
        usual_port = (
            20000 + (16 * int(given["SLURM_JOB_ID"]) + int(given.get("SLURM_STEP_ID", 0))) % 10000
        )
    require(address, f"with the launcher {launcher}, set MASTER_ADDR to the first process's host")
    port_text = str(port or given.get("MASTER_PORT") or usual_port)
    return variables | {"MASTER_ADDR": str(address), "MASTER_PORT": port_text}


def _first_host(given: Mapping[str, str]) -> str:
    """Of the step, which may run on only part of the job's machines."""
    names = ("SLURM_STEP_NODELIST", "SLURM_JOB_NODELIST", "SLURM_NODELIST")
    nodes = next((given[name] for name in names if name in given), "")
    listed = subprocess.run(
        ["scontrol", "show", "hostnames", nodes], capture_output=True, text=True
    )
    require(listed.stdout.split(), f"scontrol cannot list {nodes!r}; set MASTER_ADDR")
    return listed.stdout.split()[0]


def _leave_process_group() -> None:
    """A gloo thread that is still at work when Python shuts down aborts the finished job."""
    if dist.is_distributed():
        gc.collect()  # a runner's DDP would keep the threads alive
        torch.distributed.destroy_process_group()
