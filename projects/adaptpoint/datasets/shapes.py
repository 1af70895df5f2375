"""Ten kinds of object. Each function draws one, as the surfaces of each of its parts."""

import math
from collections.abc import Callable

from .surfaces import Surface, arch, box, cylinder, lathe, spindle

Uniform = Callable[[float, float], float]
Parts = dict[str, list[Surface]]
_QUARTER = math.pi / 2
_SIDES = (-1, 1)


def _legs(u: Uniform, width: float, height: float, depth: float) -> list[Surface]:
    thickness, inset = u(0.02, 0.05), u(0.38, 0.47)
    leg = (
        cylinder(thickness, height) if u(0, 1) < 0.5 else box(2 * thickness, height, 2 * thickness)
    )
    return [leg.at(x * inset * width, 0, z * inset * depth) for x in _SIDES for z in _SIDES]


def airplane(u: Uniform) -> Parts:
    length, radius, span, sweep = u(1.7, 2.3), u(0.08, 0.16), u(0.7, 1.15), u(0, 0.6)
    wing, fin = box(span, 0.02, u(0.2, 0.4)), u(0.2, 0.4)
    rear = -0.42 * length
    return {
        "body": [spindle(radius, length).turned("x", _QUARTER)],
        "wing": [wing.at(side * span / 2).turned("y", side * sweep).at(z=0.15) for side in _SIDES],
        "tail": [
            box(0.02, fin, 0.2).at(z=rear),
            box(u(0.4, 0.8), 0.02, 0.16).at(0, u(0, fin), rear),
        ],
    }


def bottle(u: Uniform) -> Parts:
    radius, height, neck = u(0.22, 0.42), u(0.8, 1.3), u(0.06, 0.13)
    shoulder = height + u(0.1, 0.4)
    top = shoulder + u(0.15, 0.5)
    return {
        "body": [lathe((0, radius * u(0.8, 1), radius, neck), (0, 0, height, shoulder))],
        "neck": [lathe((neck, neck, 0), (shoulder, top, top))],
    }


def car(u: Uniform) -> Parts:
    length, width, height, wheel = u(1.7, 2.3), u(0.7, 0.95), u(0.22, 0.38), u(0.15, 0.24)
    tyre = cylinder(wheel, 0.12).at(y=-0.06).turned("z", _QUARTER)
    cabin = box(0.9 * width, u(0.2, 0.35), length * u(0.35, 0.6))
    return {
        "body": [box(width, height, length).at(y=wheel)],
        "cabin": [cabin.at(0, wheel + height, u(-0.3, 0.15))],
        "wheel": [tyre.at(x * width / 2, wheel, z * 0.32 * length) for x in _SIDES for z in _SIDES],
    }


def chair(u: Uniform) -> Parts:
    width, depth, height = u(0.7, 1), u(0.7, 1), u(0.6, 0.95)
    back = box(width, u(0.7, 1.2), 0.06).turned("x", -u(0, 0.3))
    return {
        "seat": [box(width, u(0.05, 0.15), depth).at(y=height)],
        "back": [back.at(0, height + 0.05, -depth / 2)],
        "leg": _legs(u, width, height, depth),
    }


def headphones(u: Uniform) -> Parts:
    radius, cup, thickness = u(0.55, 0.8), u(0.2, 0.36), u(0.1, 0.25)
    pad = cylinder(cup, thickness).at(y=-thickness / 2).turned("z", _QUARTER)
    return {
        "band": [arch(radius, u(0.03, 0.08))],
        "cup": [pad.at(side * radius, -0.8 * cup) for side in _SIDES],
    }


def lamp(u: Uniform) -> Parts:
    height, rim, shade = u(0.8, 1.7), u(0.3, 0.55), u(0.3, 0.6)
    return {
        "base": [cylinder(u(0.18, 0.38), u(0.03, 0.1))],
        "pole": [cylinder(u(0.02, 0.05), height)],
        "shade": [lathe((rim, rim * u(0.3, 0.9)), (height - 0.1, height + shade))],
    }


def mug(u: Uniform) -> Parts:
    radius, height = u(0.4, 0.6), u(0.8, 1.3)
    handle = arch(height * u(0.25, 0.38), u(0.04, 0.07)).turned("z", -_QUARTER)
    return {
        "cup": [lathe((0, radius * u(0.8, 1), radius), (0, 0, height))],
        "handle": [handle.at(0.93 * radius, height / 2)],
    }


def rocket(u: Uniform) -> Parts:
    radius, height, reach, fins = u(0.1, 0.22), u(1.3, 2), u(0.2, 0.4), int(u(3, 5))
    fin = box(reach, u(0.25, 0.5), 0.02).at(radius + reach / 2)
    return {
        "body": [lathe((0, radius, radius), (0, 0, height))],
        "nose": [lathe((radius, 0), (height, height + u(0.3, 0.7)))],
        "fin": [fin.turned("y", 2 * math.pi * turn / fins) for turn in range(fins)],
    }


def shelf(u: Uniform) -> Parts:
    width, height, depth, boards = u(0.8, 1.5), u(1.3, 2), u(0.3, 0.55), int(u(3, 7))
    return {
        "side": [box(0.03, height, depth).at(side * width / 2) for side in _SIDES],
        "board": [box(width, 0.03, depth).at(y=height * n / (boards - 1)) for n in range(boards)],
    }


def table(u: Uniform) -> Parts:
    width, depth, height, thickness = u(1.1, 2), u(0.8, 1.3), u(0.6, 1.1), u(0.04, 0.1)
    if u(0, 1) < 0.3:
        stand = [cylinder(u(0.05, 0.1), height), cylinder(u(0.2, 0.35), 0.03)]
        return {"top": [cylinder(width / 2, thickness).at(y=height)], "leg": stand}
    return {
        "top": [box(width, thickness, depth).at(y=height)],
        "leg": _legs(u, width, height, depth),
    }


SHAPES: dict[str, Callable[[Uniform], Parts]] = {
    shape.__name__: shape
    for shape in (airplane, bottle, car, chair, headphones, lamp, mug, rocket, shelf, table)
}
# Each kind's part names. Parts are numbered through all kinds, in this order.
PARTS = {name: tuple(shape(lambda low, _: low)) for name, shape in SHAPES.items()}
