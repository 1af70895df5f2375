"""Small files with the habits of PCL, PDAL, Ouster, ParaView, R and others, and their answers."""

import json
from pathlib import Path

import numpy as np
import pytest
import trimesh

from adaptpoint.errors import InputError
from adaptpoint.io.scans import READERS, read_scan

FILES = Path(__file__).parent / "files"
ANSWERS = json.loads((FILES / "answers.json").read_text())


def having(key):
    return [name for name, answer in ANSWERS.items() if key in answer]


@pytest.mark.parametrize("name", having("points"))
def test_a_cloud_gives_its_points(name):
    xyz = read_scan(FILES / name, ANSWERS[name].get("columns")).xyz
    np.testing.assert_allclose(xyz, ANSWERS[name]["points"], rtol=0, atol=1.1e-3)


@pytest.mark.parametrize("name", having("area"))
def test_a_mesh_gives_its_surface(name, monkeypatch):
    areas, sample = [], trimesh.sample.sample_surface

    def spy(mesh, *args, **options):
        areas.append(mesh.area)
        return sample(mesh, *args, **options)

    monkeypatch.setattr(trimesh.sample, "sample_surface", spy)
    xyz = read_scan(FILES / name).xyz
    assert areas == [pytest.approx(ANSWERS[name]["area"])]
    assert xyz.mean(0) == pytest.approx(ANSWERS[name]["centroid"], abs=0.06)


@pytest.mark.parametrize("name", having("error"))
def test_a_file_that_cannot_be_read_alone_says_why(name):
    with pytest.raises(InputError, match=f"{name}: .*{ANSWERS[name]['error']}"):
        read_scan(FILES / name)


def test_every_file_has_an_answer():
    assert {path.name for path in FILES.iterdir() if path.suffix in READERS} == set(ANSWERS)
