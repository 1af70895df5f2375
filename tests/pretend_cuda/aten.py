"""Registers each of torch's CPU kernels for CUDA, behind the checks that CUDA would make."""

import warnings
from functools import partial

import torch
from torch import Tensor

from .events import Op, report, wait_for_device

_relabel = torch.ops.pretend.relabel.default
current_device, select_device = torch.ops.pretend.current.default, torch.ops.pretend.select.default
cuda_generators = {}  # by the address of each one's state, which outlives its Python wrappers

_Generator = torch.Generator
_library = torch.library.Library("aten", "IMPL")
_HOST = -1
_VIEWS = {
    *("as_strided", "view", "_reshape_alias", "unfold", "view_as_real", "view_as_complex"),
    *("resize_", "set_", "is_set_to"),
}
_WAITING = {
    *("_local_scalar_dense", "nonzero", "_unique", "_unique2", "unique_dim", "unique_consecutive"),
    *("equal", "bincount", "masked_select", "repeat_interleave"),
}
_INDEXING = {"index", "index_put_", "_index_put_impl_"}
_TAKING_CPU_SCALARS = {"fill_", "masked_fill_", "index_fill_", "where", "lerp", "lerp_"}
_WITHOUT_INTEGERS = {"mm", "bmm", "addmm", "baddbmm", "addmv", "dot"}
# Composite on the CPU, where their parts would be counted, but single kernels on CUDA.
_SINGLE_KERNELS = ("copy_", "convolution", "convolution_backward")


def map_tensors(function, value):
    if isinstance(value, Tensor):
        return function(value)
    if type(value) in (list, tuple):
        return type(value)(map_tensors(function, item) for item in value)
    if isinstance(value, dict):
        return {key: map_tensors(function, item) for key, item in value.items()}
    return value


def tensors_in(value):
    found = []
    map_tensors(found.append, value)
    return found


def on_host(value):
    """The same bytes, as CPU tensors."""
    return map_tensors(lambda tensor: _relabel(tensor, _HOST) if tensor.is_cuda else tensor, value)


def _misplaced(name, op, arguments, on_cpu):
    """Those of an op's CPU tensors that CUDA would not take."""
    if name in _INDEXING and arguments[0].is_cuda:
        indices = tensors_in(arguments[1])
        if any(index.is_cpu or index.dtype == torch.bool for index in indices):
            wait_for_device("indexing by a mask or a list")
        return [t for t in on_cpu if t.dim() and not any(t is index for index in indices)]
    if name in _TAKING_CPU_SCALARS or "foreach" in name or torch.Tag.pointwise in op.tags:
        return [t for t in on_cpu if t.dim() or (t is arguments[0] and name.endswith("_"))]
    return on_cpu


def _checked_device(name, op, arguments, options):
    """The op's device, after refusing what CUDA would."""
    tensors = tensors_in((arguments, options))
    devices = {tensor.device for tensor in tensors if tensor.is_cuda}
    on_cpu = [tensor for tensor in tensors if not tensor.is_cuda]
    if name == "copy_":
        non_blocking = arguments[2:3] == (True,) or options.get("non_blocking")
        if on_cpu and tensors[0].numel() and not non_blocking:
            wait_for_device(f"a blocking copy to {arguments[0].device}")
        return arguments[0].device
    if _misplaced(name, op, arguments, on_cpu) or len(devices) > 1:
        found = sorted({str(tensor.device) for tensor in tensors})
        raise RuntimeError(f"Expected all tensors to be on the same device, but {op} got {found}")
    for value in (*arguments, *options.values()):
        if isinstance(value, _Generator) and value._cdata not in cuda_generators:
            raise RuntimeError("Expected a 'cuda' device type for generator but found 'cpu'")
    if name in _WITHOUT_INTEGERS and not tensors[0].is_floating_point():
        raise RuntimeError(f'"{name}_cuda" not implemented for {tensors[0].dtype}')
    if name in _WAITING:
        wait_for_device(name)
    return devices.pop() if devices else options["device"]


def _run_on_host(name, op, *arguments, **options):
    device = _checked_device(name, op, arguments, options)
    originals = {}  # by the id of each one's alias on the host, which this keeps alive

    def to_host(tensor):
        alias = on_host(tensor)
        originals[id(alias)] = tensor, alias
        return alias

    def to_device(tensor):
        if id(tensor) not in originals:
            return _relabel(tensor, current_device() if device.index is None else device.index)
        original, _ = originals[id(tensor)]
        if original.shape != tensor.shape:  # an `out` was resized
            on_host(original.resize_(tensor.shape)).copy_(tensor)
        return original

    host_arguments, host_options = map_tensors(to_host, (arguments, options))
    if options.get("device"):
        host_options["device"] = "cpu"
    # A number that torch had wrapped as a tensor arrives bare, and needs another overload.
    has_bare_number = any(
        isinstance(value, int | float) and str(declared.type) == "Tensor"
        for declared, value in zip(op._schema.arguments, arguments, strict=False)
    )
    on_cpu = op.overloadpacket if has_bare_number else op
    result = map_tensors(to_device, on_cpu(*host_arguments, **host_options))
    report(Op(name, arguments, options, result))
    return result


def _attention(
    q, k, v, attn_mask=None, dropout_p=0.0, is_causal=False, scale=None, enable_gqa=False
):
    """A fused kernel, as on CUDA, where the memory-efficient one takes any aligned head size."""
    alignment = 4 if q.dtype == torch.float32 else 8
    if q.shape[-1] % alignment or q.stride(-1) != 1:
        warnings.warn(f"CUDA may form the N × N matrix for {q.shape}", stacklevel=2)
    fused = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu
    return fused(q, k, v, dropout_p, is_causal, attn_mask=attn_mask, scale=scale)[0]


def install():
    has_kernel = torch._C._dispatch_has_kernel_for_dispatch_key
    for full_name in torch._C._dispatch_get_all_op_names():
        namespace, _, overload_name = full_name.partition("::")
        name, _, overload = overload_name.partition(".")
        if namespace != "aten":
            continue
        if has_kernel(full_name, "CPU") or name in _SINGLE_KERNELS or name.startswith("_foreach"):
            op = getattr(getattr(torch.ops.aten, name), overload or "default")
            if name in _VIEWS:  # these only touch sizes and strides
                _library.impl(overload_name, partial(op._op_dk, torch._C.DispatchKey.CPU), "CUDA")
            else:
                _library.impl(overload_name, partial(_run_on_host, name, op), "CUDA")
    for key in ("AutogradCUDA", "CUDA"):
        _library.impl("scaled_dot_product_attention", _attention, key)
