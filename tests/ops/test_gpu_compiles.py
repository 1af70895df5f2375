"""Builds every Triton kernel for real GPUs, which needs no GPU but does need the interpreter
off."""

import os
import subprocess
import sys

import pytest


def compile_every_launch():
    import torch
    import triton
    from triton.backends.compiler import GPUTarget
    from triton.compiler import ASTSource

    from adaptpoint.ops.gpu import pooling, search

    kinds = {
        torch.float32: "*fp32",
        torch.int32: "*i32",
        torch.int64: "*i64",
        int: "i32",
        float: "fp32",
    }

    def compile_launch(kernel, programs, *arguments, num_warps=4, **constants):
        given = dict(zip(kernel.arg_names, arguments, strict=False))
        # A launch turns an integer argument that is 1 into a constant.
        ones = {name for name, a in given.items() if isinstance(a, int) and a == 1}
        constants |= dict.fromkeys(ones - set(kernel.do_not_specialize), 1)
        signature = {name: kinds[getattr(a, "dtype", type(a))] for name, a in given.items()}
        source = ASTSource(kernel, signature | dict.fromkeys(constants, "constexpr"), constants)
        options = {"num_warps": num_warps, "enable_fp_fusion": False}
        for architecture in (80, 90):
            built = triton.compile(source, GPUTarget("cuda", architecture, 32), options)
            assert built.asm["cubin"]
            assert "fma.rn.f32" not in built.asm["ptx"]
            print(kernel.__name__, architecture)

    search.launch = pooling.launch = compile_launch
    for n, k in ((1074, 24), (1, 1)):
        cloud, index = torch.zeros(1, n, 3), torch.zeros(1, n, k, dtype=torch.int64)
        search.farthest_point_sample(cloud, k)
        search.ball_query(cloud, cloud, 0.1, k)
        search.knn(cloud, cloud, k)
        pooling.max_backward(*pooling.max_forward(cloud, index), cloud)
        pooling.sum_backward(
            pooling.sum_forward(cloud, index, index.float()), index, index.float(), cloud
        )


def test_kernels_compile_for_sm80_and_sm90():
    pytest.importorskip("triton", "3.6")
    environment = {name: value for name, value in os.environ.items() if name != "TRITON_INTERPRET"}
    done = subprocess.run(
        [sys.executable, __file__], env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr[-3000:]
    kernels = (
        "_sample",
        "_fill_balls",
        "_keep_nearest",
        "_max_forward",
        "_max_backward",
        "_weighted_sum",
    )
    assert set(done.stdout.splitlines()) == {f"{name} {sm}" for name in kernels for sm in (80, 90)}


if __name__ == "__main__":
    compile_every_launch()
