"""What the programs that write scans call their columns."""

import re
from collections.abc import Sequence

UNIT = re.compile(r"\s*[(\[](?!\d+[)\]])[^)\]]*[)\]]")  # "(m)" or "[ft]", but not "[0]"

_POSITION = "(?:pos|position|points?|coords?|coordinates?|location|vertex|cartesian|field|p)"
_AFTER_AXIS = "(?:m|mm|cm|ft|meters?|metres?|pos|position|coords?|coordinates?|1)"
_SURVEY_NAMES = {
    "x": ("easting|east", "e"),
    "y": ("northing|north", "n"),
    "z": ("elevation|elev", "height|altitude|alt|up", "h|u"),
}
# For each axis, patterns for a `simplified` name, from the surest to the least sure.
_AXES = [
    (axis, f"{_POSITION}?{axis}{_AFTER_AXIS}?", f"(?:points|position){n}", *_SURVEY_NAMES[axis])
    for n, axis in enumerate("xyz")
]
_DEGREES = re.compile("(?:lon|long|lng|longitude|lat|latitude)(?:deg)?")
_OTHER_COLUMNS = re.compile(
    r"t|time|timestamp|id|index|range|azimuth|theta|phi|ring|intensity|label|class"
    r"|[rgb]|red|green|blue|\w?[xyz]\d?"
)


def simplified(name: str) -> str:
    """Without case, unit and punctuation: `Pos.X (m)` becomes `posx`."""
    return re.sub(r"[\W_]", "", UNIT.sub("", name).lower())


def find_column(names: Sequence[str], wanted: str) -> int | None:
    """The place of a name: as it is spelled, or else the first that is the same `simplified`."""
    if wanted in names:
        return names.index(wanted)
    # CloudCompare puts `scalar_` in front of the names in a PLY file.
    spellings = (simplified(wanted), f"scalar{simplified(wanted)}")
    return next((n for n, name in enumerate(names) if name and simplified(name) in spellings), None)


def axis_candidates(names: Sequence[str]) -> list[list[int]]:
    """For x, y and z, the places of the names that fit it best."""
    simple = [simplified(name) for name in names]

    def best(patterns: Sequence[str]) -> list[int]:
        for pattern in patterns:
            if places := [n for n, name in enumerate(simple) if re.fullmatch(pattern, name)]:
                return places
        return []

    return [best(patterns) for patterns in _AXES]


def find_axes(names: Sequence[str]) -> list[int] | None:
    """The places of x, y and z, if the names give each of them once."""
    candidates = axis_candidates(names)
    if any(len(places) != 1 for places in candidates):
        return None
    return [places[0] for places in candidates]


def names_degrees(names: Sequence[str]) -> bool:
    return sum(bool(_DEGREES.fullmatch(simplified(name))) for name in names) >= 2


def is_usual_column(name: str) -> bool:
    """Whether a word is one that headers have, and titles rarely."""
    return any(pattern.fullmatch(simplified(name)) for pattern in (_OTHER_COLUMNS, _DEGREES))


def listed(names: Sequence[str], most: int = 20) -> str:
    """For a message."""
    shown = [repr(name[:40]) for name in names if name]
    return ", ".join(shown[:most]) + (", ..." if len(shown) > most else "")
