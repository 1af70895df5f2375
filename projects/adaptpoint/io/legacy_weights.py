"""Reads what `torch.save` wrote before 1.6, as most published point-cloud weights are.

torch no longer loads it without running code. Such a file is five pickles (a magic number, a
version, the platform, the content and the storages' keys), then each storage's length and bytes.
"""

import io
import pickle
import struct
from collections import OrderedDict
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor

_MAGIC = (0x1950A86A20F9469CFC6C).to_bytes(10, "little")
_DTYPES = {
    "torch.DoubleStorage": torch.float64,
    "torch.FloatStorage": torch.float32,
    "torch.HalfStorage": torch.float16,
    "torch.BFloat16Storage": torch.bfloat16,
    "torch.LongStorage": torch.int64,
    "torch.IntStorage": torch.int32,
    "torch.ShortStorage": torch.int16,
    "torch.CharStorage": torch.int8,
    "torch.ByteStorage": torch.uint8,
    "torch.BoolStorage": torch.bool,
}


class _View(NamedTuple):
    """A tensor while it is unpickled, so that the file never gets to call a real one."""

    storage: str
    offset: int
    size: tuple[int, ...]
    stride: tuple[int, ...]


class _Unpickler(pickle.Unpickler):
    def __init__(self, file: io.BytesIO, stand_ins: Mapping[str, type]) -> None:
        super().__init__(file, encoding="latin1")
        self.dtypes: dict[str, torch.dtype] = {}
        self.known = {
            **stand_ins,
            **_DTYPES,
            "collections.OrderedDict": OrderedDict,
            "torch._utils._rebuild_tensor": lambda *view: _View(*view),
            "torch._utils._rebuild_tensor_v2": lambda *view: _View(*view[:4]),
            "torch._utils._rebuild_parameter": lambda view, *_: view,
            # Inside NumPy's arrays, and among a training script's options.
            **dict.fromkeys(("_codecs.encode", "builtins.set"), lambda *_: None),
            **dict.fromkeys(("torch.device", "torch.Size"), lambda *_: None),
        }

    def find_class(self, module: str, name: str) -> Any:
        full_name = f"{'builtins' if module == '__builtin__' else module}.{name}"
        if full_name not in self.known:
            raise pickle.UnpicklingError(full_name)
        return self.known[full_name]

    def persistent_load(self, saved: Any) -> str:
        kind, dtype, key, _device, _length, part = saved
        if kind != "storage" or part is not None or dtype not in _DTYPES.values():
            raise pickle.UnpicklingError("not a whole storage")
        self.dtypes[key] = dtype
        return key


def is_legacy_file(path: Path) -> bool:
    with path.open("rb") as file:
        return _MAGIC in file.read(32)


def load_legacy_file(path: Path, stand_ins: Mapping[str, type]) -> Any:
    """The file's content, with the tensors at its top and in the dicts there.

    Args:
        path: The file.
        stand_ins: By its full name, what takes the place of each other object that it may hold.
    """
    file = io.BytesIO(path.read_bytes())
    for _ in ("magic number", "version", "platform"):
        _Unpickler(file, {}).load()
    unpickler = _Unpickler(file, stand_ins)
    content = unpickler.load()
    storages = {key: _storage(file, unpickler.dtypes[key]) for key in _Unpickler(file, {}).load()}

    def with_tensors(value: Any, levels: int) -> Any:
        if isinstance(value, _View):
            return storages[value.storage].as_strided(value.size, value.stride, value.offset)
        if isinstance(value, dict) and levels:
            return {key: with_tensors(item, levels - 1) for key, item in dict.items(value)}
        return value

    return with_tensors(content, levels=2)


def _storage(file: io.BytesIO, dtype: torch.dtype) -> Tensor:
    size = struct.unpack("<Q", file.read(8))[0] * dtype.itemsize
    data = bytearray(file.read(size))
    if len(data) != size:
        raise EOFError
    return torch.frombuffer(data, dtype=dtype) if data else torch.empty(0, dtype=dtype)
