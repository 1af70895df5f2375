"""A suite's identity, which holds digests, and what people are shown of it."""

import re
import zlib
from collections.abc import Sequence

_IDENTITY = re.compile(
    r"(?P<name>.*), (?P<count>\d+) x (?P<points>\d+) points, "
    r"labels (?P<labels>[0-9a-f]{8})(, shapes (?P<shapes>[0-9a-f]{8}))?, (?P<origin>.*)",
    re.DOTALL,
)


def pooled_identity(identities: Sequence[str], count: int) -> str:
    """That of the union of several folds, which has `count` clouds."""
    parts = [match for identity in identities if (match := _IDENTITY.fullmatch(identity))]
    if len(parts) < len(identities):
        return " + ".join(identities)
    digests = {
        key: zlib.crc32(" ".join(str(part[key]) for part in parts).encode())
        for key in ("labels", "shapes")
    }
    name, points, origin = parts[0].group("name", "points", "origin")
    return (
        f"{name}, {count} x {points} points, labels {digests['labels']:08x}, "
        f"shapes {digests['shapes']:08x}, {origin}, {len(parts)} folds"
    )
