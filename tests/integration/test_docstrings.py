"""Whatever a config can set is described."""

import inspect
import re

from mmengine.registry import Registry

from adaptpoint import apis, registry


def public():
    for each in vars(registry).values():
        if isinstance(each, Registry) and each is not registry.CORRUPTIONS:
            each.import_from_location()
            yield from each.module_dict.values()
    yield from (getattr(apis, name) for name in apis._MODULES)


def undescribed(item):
    definition = item.__init__ if inspect.isclass(item) else item
    if not (definition.__module__ if inspect.isfunction(definition) else "").startswith(
        "adaptpoint"
    ):
        return []
    owners = item.__mro__ if inspect.isclass(item) else [item]
    owner = next((kind for kind in owners if "__init__" in vars(kind)), item)
    text = f"{item.__doc__} {owner.__doc__}"
    parameters = inspect.signature(definition).parameters.values()
    names = [p.name for p in parameters if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)]
    return [name for name in names if name != "self" and not re.search(rf"\b{name}\b", text)]


def test_every_option_of_every_registered_class_and_public_function_is_described():
    ours = [item for item in public() if item.__module__.startswith("adaptpoint")]
    assert len(ours) > 80
    assert {item.__name__: names for item in ours if (names := undescribed(item))} == {}
