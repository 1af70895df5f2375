"""Which part each label in a user's files stands for."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ..errors import InputError, require
from ..io.labels import label_text, label_value

Listed = str | int | Sequence[str | int] | None


class _Rule(NamedTuple):
    category: str | None  # None for all
    label: str
    name: str


class PartNaming:
    """Labels and names are compared without regard to case.

    Args:
        parts, ignore_labels: As in `PartFolder`.
    """

    def __init__(self, parts: Listed, ignore_labels: Listed) -> None:
        require(not isinstance(parts, dict), 'in a config, parts is a list such as ["2=ground"]')
        self.rules = [_parsed(entry) for entry in _entries(parts)]
        self.ignored = [text for entry in _entries(ignore_labels) if (text := label_text(entry))]
        named: dict[tuple[str | None, str], str] = {}
        for category, label, name in self.rules:
            first = named.setdefault((category, label.casefold()), name)
            require(first == name, f"--parts calls the label {label} both {first!r} and {name!r}")
            require(
                not self._is_ignored(label), f"the label {label} is in --parts, but is also ignored"
            )

    def check_categories(self, categories: Iterable[str], origin: object) -> None:
        """Refuse a rule for a category that does not exist."""
        known = [category.casefold() for category in categories]
        for rule in self.rules:
            require(
                rule.category is None or rule.category in known,
                f"{origin}: has no category {rule.category!r}, which --parts names",
            )

    def name_of(self, label: str, category: str, origin: object) -> str | None:
        """The part that a label of the file `origin` stands for, or None if it is left out."""
        if self._is_ignored(label):
            return None
        rules = self._rules_for(category)
        for rule in rules:
            if rule.label.casefold() == label.casefold():
                return rule.name
        if isinstance(value := label_value(label), int) and value < 0:
            return None
        if not rules:
            return label
        raise InputError(
            f"{origin}: has the unknown label {value!r}; the known ones are "
            f"{', '.join(rule.label for rule in rules)}. Add it to --parts, or leave its points "
            "out with --ignore-labels"
        )

    def in_order(self, labels: Iterable[str], category: str) -> list[str]:
        """As the user listed them, or else numbers by size and then words by the alphabet."""
        listed = [rule.label.casefold() for rule in self._rules_for(category)]

        def rank(label: str) -> tuple[int, bool, int | str, str]:
            place = listed.index(label.casefold()) if label.casefold() in listed else len(listed)
            value = label_value(label.casefold())
            return place, isinstance(value, str), value, label

        return sorted(labels, key=rank)

    def _rules_for(self, category: str) -> list[_Rule]:
        """Its own come first, and so win."""
        own = [rule for rule in self.rules if rule.category == category.casefold()]
        return own + [rule for rule in self.rules if rule.category is None]

    def _is_ignored(self, label: str) -> bool:
        return label.casefold() in map(str.casefold, self.ignored)


def _entries(given: Listed) -> list[str]:
    """A list, whose entries may also be joined by commas."""
    items = [given] if isinstance(given, str | int) else given or ()
    return [entry.strip() for item in items for entry in str(item).split(",") if entry.strip()]


def _parsed(entry: str) -> _Rule:
    source, has_name, name = entry.partition("=")
    category, _, label = source.rpartition(":")
    label = label_text(label)
    name = name.strip() if has_name else label
    require(label and name, f"--parts takes LABEL=NAME, such as 2=ground, not {entry!r}")
    return _Rule(category.strip().casefold() or None, label, name)
