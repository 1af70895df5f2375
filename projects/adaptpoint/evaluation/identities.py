"""A suite's identity, which holds digests, and what people are shown of it."""

import re
import zlib
from collections import Counter
from collections.abc import Iterable, Sequence

_IDENTITY = re.compile(
    r"(?P<name>.*), (?P<count>\d+) x (?P<points>\d+) points, "
    r"labels (?P<labels>[0-9a-f]{8})(, shapes (?P<shapes>[0-9a-f]{8}))?, (?P<origin>.*)",
    re.DOTALL,
)


def readable_names(identities: Iterable[str]) -> dict[str, str]:
    """A name without digests for each identity. Those that would read alike are numbered."""
    plain = {identity: _without_digests(identity) for identity in identities}
    counts, seen, names = Counter(plain.values()), Counter[str](), {}
    for identity, name in plain.items():
        seen[name] += 1
        names[identity] = name if counts[name] == 1 else f"{name}, test set {seen[name]}"
    return names


def _without_digests(identity: str) -> str:
    parts = _IDENTITY.fullmatch(identity)
    if parts is None:
        return identity
    size = f"{int(parts['count']):,} clouds of {int(parts['points']):,} points"
    origin = re.sub(r" ?\b(official|seed 0)(?=,|$)", "", parts["origin"]).removeprefix(", ")
    origin = re.sub(r" ?\bseed (?=\d)", ", suite seed ", origin).removeprefix(", ")
    return ", ".join(filter(None, [parts["name"], size, origin]))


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
