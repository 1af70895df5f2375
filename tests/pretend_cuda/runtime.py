"""What Python code asks of `torch.cuda`."""

import torch
import torch._dynamo  # it inspects the real torch.cuda as it loads

from .aten import cuda_generators, current_device, select_device
from .events import get_sync_debug_mode, set_sync_debug_mode

_Generator = torch.Generator


class _CudaGenerator(_Generator):
    device = torch.device("cuda")

    def __init__(self):
        cuda_generators[self._cdata] = self


class _GeneratorType(type):
    def __call__(cls, device="cpu"):
        return _CudaGenerator() if torch.device(device).type == "cuda" else _Generator()

    def __instancecheck__(cls, instance):
        return isinstance(instance, _Generator)


def _exchange_device(index):
    if index < 0:
        return -1
    before = current_device()
    select_device(index)
    return before


def _clone_storage(storage):
    as_bytes = torch.empty(0, dtype=torch.uint8, device=storage.device).set_(storage)
    return as_bytes.clone().untyped_storage()


def _returning(value):
    return lambda *_, **__: value


def install():
    torch.version.cuda = None
    torch.Generator = _GeneratorType("Generator", (), {})
    torch.Tensor.pin_memory = lambda tensor, *_: tensor
    torch.UntypedStorage.clone = _clone_storage  # for deepcopy
    vars(torch.cuda).update(
        _lazy_init=_returning(None),
        is_available=_returning(True),
        is_initialized=_returning(True),
        device_count=_returning(2),
        current_device=lambda: current_device(),
        set_device=lambda device: select_device(torch.cuda._get_device_index(device)),
        _exchange_device=_exchange_device,
        _maybe_exchange_device=_exchange_device,
        synchronize=_returning(None),
        get_sync_debug_mode=get_sync_debug_mode,
        set_sync_debug_mode=set_sync_debug_mode,
        is_current_stream_capturing=_returning(False),
        get_device_name=_returning("pretend"),
        get_device_capability=_returning((9, 0)),
        is_bf16_supported=_returning(True),
        max_memory_allocated=_returning(0),
        reset_peak_memory_stats=_returning(None),
        # The devices draw from the CPU's stream, so a run on them can equal one on the CPU.
        manual_seed=_returning(None),
        manual_seed_all=_returning(None),
        get_rng_state=_returning(None),
        set_rng_state=_returning(None),
    )
