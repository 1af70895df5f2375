import errno

import numba
import pytest
from numba.core import caching

from adaptpoint.ops.cpu.cache import cached_on_disk


def doubled(number):
    return 2 * number


def fresh_kernel():
    """What a new process would make."""
    return cached_on_disk(numba.njit(doubled))


def is_loaded_from_disk(argument=21):
    kernel = fresh_kernel()
    assert kernel(argument) == 2 * argument
    return bool(kernel.stats.cache_hits)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))  # Numba rereads its settings
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    return tmp_path


def flip_a_bit_of_machine_code(content):
    damaged = bytearray(content)
    damaged[content.index(b"ELF") + 80 if b"ELF" in content else len(content) // 2] ^= 1
    return damaged


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
@pytest.mark.parametrize("damage", [lambda content: b"", lambda content: content[:-40]])
def test_a_cut_cache_file_is_replaced(folder, suffix, damage):
    assert not is_loaded_from_disk()
    (path,) = folder.rglob(f"*.{suffix}")
    path.write_bytes(damage(path.read_bytes()))
    assert not is_loaded_from_disk()
    assert is_loaded_from_disk()


def test_damaged_machine_code_is_never_run(folder):
    assert not is_loaded_from_disk()
    (path,) = folder.rglob("*.nbc")
    path.write_bytes(flip_a_bit_of_machine_code(path.read_bytes()))
    assert not is_loaded_from_disk()
    assert is_loaded_from_disk()


def test_an_entry_for_other_types_is_not_taken(folder):
    assert not is_loaded_from_disk(21)
    assert not is_loaded_from_disk(0.25)
    for_integers, for_floats = sorted(folder.rglob("*.nbc"))
    for_floats.write_bytes(for_integers.read_bytes())
    assert not is_loaded_from_disk(0.25)


@pytest.mark.parametrize("read_only_from_the_start", [True, False])
def test_kernels_compile_where_nothing_is_writable(folder, monkeypatch, read_only_from_the_start):
    def refuse(*_, **__):
        raise OSError(errno.EROFS, "Read-only file system")

    kernel = fresh_kernel()
    monkeypatch.setattr(caching.tempfile, "TemporaryFile", refuse)  # how Numba tries a folder
    if read_only_from_the_start:
        with pytest.raises(RuntimeError, match="no locator"):
            numba.njit(doubled, cache=True)
        kernel = fresh_kernel()
    assert kernel(21) == 42
    assert not list(folder.rglob("*.nb?"))
