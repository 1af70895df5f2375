"""The k best candidates of several queries at once: one query per lane, one row per rank."""

import numpy as np

from .lanes import NARROW, Vector, bits, load, store, where
from .launch import Array, helper

VACANT = 2**31 - 1


@helper
def clear(keys: Array, ids: Array) -> None:
    keys.fill(np.inf)
    ids.fill(VACANT)


@helper
def outranks(key: Vector, candidate: int, keys: Array, ids: Array, rank: int) -> Vector:
    """Smaller keys come first, and lower indices among equal keys."""
    held = load(keys, (rank, 0), NARROW)
    return (key < held) | ((key == held) & (load(ids, (rank, 0), NARROW) > candidate))


@helper
def insert(key: Vector, candidate: int, keys: Array, ids: Array, moving: Vector) -> None:
    """One pass of insertion sort in the `moving` lanes, which must outrank the last row."""
    rank = len(keys) - 1
    while bits(moving):
        above = max(rank - 1, 0)
        rising = moving & outranks(key, candidate, keys, ids, above) & (rank > 0)
        new_key = where(rising, load(keys, (above, 0), NARROW), key)
        new_id = where(rising, load(ids, (above, 0), NARROW), candidate)
        store(keys, (rank, 0), where(moving, new_key, load(keys, (rank, 0), NARROW)))
        store(ids, (rank, 0), where(moving, new_id, load(ids, (rank, 0), NARROW)))
        moving, rank = rising, above
