"""Imports for the commands, which would otherwise take longer than a prediction does."""

import gc
import importlib
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from types import ModuleType

# mmengine's modules for sharded training, and the one name that it takes from each.
_SHARDING = {
    "mmengine.model.wrappers.fully_sharded_distributed": "MMFullyShardedDataParallel",
    "mmengine._strategy.fsdp": "FSDPStrategy",
}
_OPTIONAL = ("torch.distributed.optim", "scipy.linalg.cython_blas")  # to mmengine, and to Numba


@contextmanager
def lasting_objects() -> Iterator[None]:
    """Spare the garbage collector what the block makes.

    What imports make lasts, and searching it over and over would take a third of the start-up.
    """
    gc.disable()
    try:
        yield
        gc.freeze()
    finally:
        gc.enable()


def import_for_inference() -> None:
    """Import mmengine and Numba without the large parts that inference never uses.

    mmengine would load torch's sharded training, and with that SymPy; Numba would load SciPy's
    linear algebra. The process cannot use them through those two afterwards, so this is only for
    one that ends with the command.
    """
    stand_ins: dict[str, ModuleType | None] = dict.fromkeys(_OPTIONAL)
    for module, name in _SHARDING.items():
        stand_ins[module] = ModuleType(module)
        setattr(stand_ins[module], name, None)
    with _standing_in(stand_ins):
        for module in ("mmengine.runner", "numba.np.arraymath", "adaptpoint.ops.cpu"):
            importlib.import_module(module)


@contextmanager
def _standing_in(modules: Mapping[str, ModuleType | None]) -> Iterator[None]:
    """A module that is None seems not to be installed, which its importer must allow for."""
    absent = {name: module for name, module in modules.items() if name not in sys.modules}
    sys.modules.update(absent)  # type: ignore[arg-type]
    try:
        yield
    finally:
        for name in absent:
            del sys.modules[name]
