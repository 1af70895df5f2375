"""Attacks and defences as a user types them: `NAME[=WEIGHTS][,OPTION=NUMBER...]`."""

import re
from pathlib import Path
from typing import Any, NamedTuple

from ..errors import require

_TRAINED = ("dup-net", "sor-ae", "if-defense")
DEFENSES = ("none", "srs", "sor", *_TRAINED)

_OPTION = re.compile(r",\s*(\w+)=([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)$")


class Choice(NamedTuple):
    name: str
    weights: str  # a path, or empty
    options: dict[str, Any]


def parse_choice(text: str, kind: str, known: tuple[str, ...]) -> Choice:
    """`kind` is "attack" or "defense", and `known` are the names of that kind."""
    rest, options = text, {}
    while match := _OPTION.search(rest):  # from the end, so that a path may hold commas
        number = match[2]
        options[match[1]] = int(number) if number.lstrip("+-").isdigit() else float(number)
        rest = rest[: match.start()]
    name, _, weights = rest.partition("=")
    require(
        name.lower() in known,
        f"{text}: each {kind} must be one of {', '.join(known)}, and any options follow it as "
        ",OPTION=NUMBER",
    )
    return Choice(name.lower(), weights, dict(reversed(options.items())))


def defense_steps(text: str) -> list[dict[str, Any]]:
    """The configs that a defence such as "sor" or "dup-net=punet.pth" stands for."""
    name, weights, options = parse_choice(text, "defense", DEFENSES)
    if name in _TRAINED:
        require(weights, f"{text}: needs its network's checkpoint, as in {name}=WEIGHTS.pth")
        path = str(Path(weights).expanduser().absolute())  # a shell leaves a ~ after = alone
        return [{**options, "type": "trained_defense", "name": name, "weights": path}]
    require(not weights, f"{text}: {name} takes no weights")
    require(name != "none" or not options, f"{text}: none takes no options")
    return [] if name == "none" else [{**options, "type": name.upper()}]
