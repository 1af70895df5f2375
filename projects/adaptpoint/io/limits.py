"""The largest scan that is read. Readers check what a header claims before they act on it."""

from pathlib import Path

from ..errors import require

MOST_POINTS = 50_000_000  # sampling so many takes about 7 GB
MOST_BYTES = 2 * 2**30


def check_count(origin: object, count: int, of: str = "points") -> None:
    require(
        count <= MOST_POINTS,
        f"{origin}: has {count:,} {of}, over the limit of {MOST_POINTS:,}; thin it first",
    )


def check_bytes(origin: object, size: int) -> None:
    require(
        size <= MOST_BYTES,
        f"{origin}: holds {size / 2**30:.1f} GiB, "
        f"over the limit of {MOST_BYTES >> 30} GiB; thin it first",
    )


def check_lines(path: Path) -> None:
    """For formats with a point or a face on each line, and no count to trust."""
    if path.stat().st_size > MOST_POINTS:  # or it has too few bytes for so many
        with path.open("rb") as file:
            blocks = iter(lambda: file.read(2**20), b"")
            check_count(path, sum(block.count(b"\n") for block in blocks), "lines")


def check_complete(origin: object, found: int, declared: int, of: str = "points") -> None:
    require(found >= declared, f"{origin}: is truncated: it has {found} of its {declared} {of}")
