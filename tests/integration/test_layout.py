"""Each subpackage imports only those before it."""

import ast
from importlib.util import resolve_name
from pathlib import Path

import pytest

import adaptpoint

ORDER = [
    *("ops", "geometry", "io", "configuration", "datasets", "transforms", "models", "evaluation"),
    *("adversarial", "visualization", "engine", "apis", "cli"),
]
ROOT = Path(adaptpoint.__file__).parent


def imported(source, package):
    """Every module that the source may import, by its full name."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


def forbidden_imports(source, package):
    place = ORDER.index(package.split(".")[1])
    forbidden = [f"adaptpoint.{name}." for name in ORDER[place + 1 :]]
    if place <= ORDER.index("geometry"):
        forbidden += ["mmengine.", "mmcv.", "adaptpoint.registry."]
    return [name for name in imported(source, package) if f"{name}.".startswith(tuple(forbidden))]


def test_a_subpackage_imports_only_those_before_it():
    assert {path.parent.name for path in ROOT.glob("*/__init__.py")} == set(ORDER)
    for path in (path for name in ORDER for path in (ROOT / name).rglob("*.py")):
        package = ".".join(path.parent.relative_to(ROOT.parent).parts)
        assert forbidden_imports(path.read_text(encoding="utf-8"), package) == [], path


@pytest.mark.parametrize(
    "line",
    [
        "from .. import engine",
        "from ..engine.runner import AdaptPointRunner",
        "import adaptpoint.engine",
        "from adaptpoint import errors, apis",
        "def late():\n    from adaptpoint.models import Classifier",
        "import mmengine",
    ],
)
def test_the_check_sees_every_form_of_import(line):
    assert forbidden_imports(line, "adaptpoint.geometry")
