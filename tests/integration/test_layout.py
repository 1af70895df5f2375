import re
from pathlib import Path

import adaptpoint

ORDER = [
    "ops",
    "geometry",
    "io",
    "datasets",
    "transforms",
    "models",
    "evaluation",
    "adversarial",
    "visualization",
    "engine",
    "apis",
    "cli",
]


def test_a_subpackage_imports_only_those_before_it():
    for place, name in enumerate(ORDER):
        paths = list((Path(adaptpoint.__file__).parent / name).rglob("*.py"))
        forbidden = "|".join([*ORDER[place + 1 :], "adaptpoint\\."])
        forbidden = rf"from \.{{2,}}({forbidden})\b" + r"|mmengine|mmcv|\.registry" * (place < 2)
        assert (
            paths
            and [path for path in paths if re.search(forbidden, path.read_text(encoding="utf-8"))]
            == []
        )
