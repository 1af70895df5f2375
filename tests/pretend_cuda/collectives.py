"""NCCL, played by gloo. Like NCCL it refuses CPU tensors, and those on another rank's device."""

import os
import warnings
from functools import partial

import torch
from torch import distributed

from .aten import on_host, tensors_in

_library = torch.library.Library("c10d", "IMPL")
_init_process_group = distributed.init_process_group


def _run_on_host(op, *arguments):
    devices = {tensor.device for tensor in tensors_in(arguments)}
    is_nccl = distributed.get_backend() == "nccl"
    if is_nccl and devices != {torch.device("cuda", int(os.environ["LOCAL_RANK"]))}:
        raise RuntimeError(f"NCCL cannot run {op} on {devices}")
    result = op(*on_host(arguments))
    work = result[-1] if isinstance(result, tuple) else result
    distributed.Work.unbox(work).wait()
    return (arguments[0], work) if isinstance(result, tuple) else work


def _refusing_cpu_tensors(collective, tensors, *arguments, **options):
    if not all(tensor.is_cuda for tensor in tensors_in(tensors)):
        raise RuntimeError("No backend type associated with device type cpu")
    return collective(tensors, *arguments, **options)


def _init_with_gloo(backend=None, **options):
    options.pop("device_id", None)
    _init_process_group("gloo", **options)
    if backend != "nccl":
        return
    distributed.get_backend = distributed.distributed_c10d.get_backend = lambda group=None: "nccl"
    distributed.distributed_c10d._get_object_coll_device = lambda group=None: "cuda"
    for name in ("all_reduce", "broadcast", "all_gather"):
        setattr(distributed, name, partial(_refusing_cpu_tensors, getattr(distributed, name)))


def install():
    distributed.init_process_group = _init_with_gloo
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of replacing gloo's own kernels
        for name in ("allreduce_", "broadcast_", "allgather_", "barrier"):
            op = getattr(torch.ops.c10d, name).default
            _library.impl(name, partial(_run_on_host, op), "CUDA")
