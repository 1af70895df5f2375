import numpy as np
import pytest
import torch
from torch.testing import assert_close

from adaptpoint import apis
from adaptpoint.datasets import GeneratedSuite, ModelNet40, ScanFolder, StoredSuite, SyntheticShapes
from adaptpoint.datasets.suite_kinds import Split, suite_kind
from adaptpoint.errors import InputError
from adaptpoint.evaluation import format_results
from adaptpoint.evaluation.baselines import PUBLISHED
from adaptpoint.evaluation.robustness import error_rates
from helpers import shapes, write_h5, write_scans

MODELNET40_C = suite_kind("modelnet40_c")


def distinct(cloud):
    return len(cloud.unique(dim=0))


def test_a_sparse_scan_loses_and_gains_its_share_of_real_points(tmp_path):
    suite = GeneratedSuite(ScanFolder(write_scans(tmp_path, "{label}/{n}.npy", points=200), "test"))
    real = distinct(suite.clean["points"][0])
    dropped, added = (
        suite.load(Split(name, 5))["points"][0] for name in ("dropout_global", "add_local")
    )
    assert 180 < real <= 200 and (len(dropped), distinct(dropped)) == (256, real // 4)
    assert (distinct(added[:1024]), distinct(added[1024:])) == (real, 500 * real // 1024)
    assert distinct(suite.load(Split("jitter", 1))["points"][0]) == real


class WithNormals(SyntheticShapes):
    point_keys, directions = ("weight",), (3,)

    def load(self):
        clouds = super().load()
        normals = torch.nn.functional.normalize(clouds["points"], dim=2)
        return clouds | {
            "points": torch.cat([clouds["points"], normals], 2),
            "weight": clouds["part"] / 2,
        }


@pytest.mark.parametrize("name", ["pointcloud_c", "modelnet40_c", "rotate,cutout"])
def test_a_written_suite_reads_back_whole_and_is_known_as_generated(tmp_path, name):
    dataset, kind = WithNormals("test", 1, 64), suite_kind(name)
    generated = GeneratedSuite(dataset, 1, kind)
    generated.write(tmp_path)
    stored = StoredSuite(dataset, tmp_path, kind)
    assert (stored.source, stored.identity) == ("generated", generated.identity)
    for split in kind.splits[::9]:
        for key in ("points", "label", "part", "weight"):
            assert_close(stored.load(split)[key], generated.load(split)[key], rtol=0, atol=0)


def test_an_unknown_suite_lists_the_known():
    with pytest.raises(InputError, match=r"'fgo' is no suite \(pointcloud_c, modelnet40_c"):
        suite_kind("jitter,fgo")


class SaysClassZero(torch.nn.Module):
    def forward(self, clouds):
        """Class 1 for clouds of an odd size."""
        return torch.eye(40)[[clouds.shape[1] % 2] * len(clouds)]


@pytest.fixture
def official(tmp_path):
    """Clouds of 9 points under the first five corruptions, and of 8 otherwise."""
    np.save(tmp_path / "label.npy", np.uint8([[0], [0], [0], [1]]))
    np.save(tmp_path / "data_original.npy", shapes(4, 8))
    for number, name in enumerate(MODELNET40_C.corruptions):
        for severity in range(1, 6):
            np.save(tmp_path / f"data_{name}_{severity}.npy", shapes(4, 9 if number < 5 else 8))
    return tmp_path


def test_official_modelnet40_c_files_give_its_error_rates(official):
    results = apis.score(
        SaysClassZero(),
        "modelnet40",
        corrupted_root=official,
        suite="modelnet40_c",
        out=official / "out",
    )
    assert (results["suite"], results["mCE"], len(results["corruptions"])) == ("official", None, 15)
    assert results["error_rates"] == pytest.approx(
        {"all": 5 / 12, "density": 0.75, "noise": 0.25, "transformation": 0.25}
    )
    assert (
        "all 41.7%, density 75.0%, noise 25.0%, transformation 25.0%; mER 50.0%"
        in format_results(results)
    )
    assert "ER all" in apis.report([official / "out"], official / "report")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (np.zeros((3, 8, 3)), "3 clouds"),
        (np.zeros((4, 3, 8)), "shape"),
        (np.full((4, 8, 3), np.nan), "NaN"),
        (None, "truncated"),
    ],
)
def test_a_bad_modelnet40_c_file_is_named(official, content, cause):
    path = official / "data_lidar_2.npy"
    if content is None:
        path.write_bytes(path.read_bytes()[:-5])
    else:
        np.save(path, content)
    with pytest.raises(InputError, match=rf"data_lidar_2\.npy: .*{cause}"):
        StoredSuite(ModelNet40(official, "test", lazy_init=True), official, MODELNET40_C)


@pytest.mark.parametrize(
    ("errors", "published"),
    [
        (
            "52.3 54.9 10.5 11.6 12.0 12.4 14.4 29.1 14.0 93.6 36.8 25.4 21.3 18.6 17.8",
            28.3,
        ),  # PointNet
        (
            "59.2 81.0 14.1 17.3 15.4 14.6 16.6 24.9 19.1 53.1 19.1 12.1 13.1 14.5 14.0",
            25.9,
        ),  # DGCNN
        ("56.6 76.7 11.8 14.3 14.5 12.1 13.9 39.1 17.4 57.9 18.1 11.5 12.4 13.0 12.6", 25.5),  # PCT
        ("40.1 42.6 7.5 7.7 7.7 10.8 11.1 7.8 9.5 8.0 7.0 7.1 7.3 7.7 7.7", 12.6),  # Uni3D-B + PSFT
        ("27.1 " * 5 + "10.5 " * 5 + "11.2 " * 5, 16.3),  # PCT + PointCutMix-R, by groups
        ("26.3 " * 5 + "9.4 " * 5 + "8.4 " * 5, 14.7),  # GDANet + WOLFMix + FAT, by groups
    ],
)
def test_published_modelnet40_c_rows_reproduce(errors, published):
    scores = (1 - float(error) / 100 for error in errors.split())
    rates = error_rates(
        dict(zip(MODELNET40_C.corruptions, scores, strict=True)), MODELNET40_C.groups
    )
    assert round(100 * rates["all"], 1) == published
    assert MODELNET40_C.groups["noise"] == (
        "uniform",
        "gaussian",
        "impulse",
        "upsampling",
        "background",
    )


def test_the_published_baseline_serves_a_generated_suite_only_when_asked_and_says_so(tmp_path):
    write_h5(tmp_path / "ply_data_test0.h5", shapes(2, 8), [0, 1])
    assert apis.score(SaysClassZero(), "modelnet40", tmp_path)["mCE"] is None
    results = apis.score(SaysClassZero(), "modelnet40", tmp_path, baseline="published")
    assert results["CE"]["jitter"] == pytest.approx(
        0.5 / (1 - PUBLISHED["ModelNet-C"].scores.corruptions["jitter"])
    )
    assert "on the official files, not this suite" in format_results(results)
    with pytest.raises(InputError, match="no baseline is published"):
        apis.score(
            SaysClassZero(),
            "modelnet10",
            corrupted_root=None,
            data_root=tmp_path,
            baseline="published",
        )
