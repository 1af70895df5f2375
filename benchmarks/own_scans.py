"""Few scans, confidence and novelty on a folder of classes, beside a random forest.

python -m benchmarks.own_scans FOLDER --work-dir W [--draws 3] [--config NAME]

It needs scikit-learn. A stopped run goes on where it was.
"""

import argparse
import json
import random
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial import KDTree
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import roc_auc_score

from adaptpoint import apis
from adaptpoint.evaluation.diagnosis import calibration_error
from adaptpoint.io.scans import read_scan

Files = list[Path]
Figures = dict[str, float]


def split(root: Path, draw: int, per_class: int | None) -> tuple[Files, Files]:
    """`per_class` scans of each class, or else four fifths, and the rest."""
    training, test = [], []
    for folder in sorted(path for path in root.iterdir() if path.is_dir()):
        files = sorted(folder.iterdir())
        random.Random(draw).shuffle(files)
        count = per_class or round(0.8 * len(files))
        training += files[:count]
        test += files[count:]
    return training, test


def labels(files: Files) -> np.ndarray:
    return np.array([file.parent.name for file in files])


def trained(name: str, training: Files, test: Files, folder: Path, **settings: Any) -> Any:
    """A function from scans to predictions. Test scans serve only the run's closing score."""
    for part, files in (("train", training), ("test", test)):
        for file in files:
            link = folder / "scans" / part / file.parent.name / file.name
            link.parent.mkdir(parents=True, exist_ok=True)
            if not link.exists():
                link.symlink_to(file.resolve())
    options = {"test_cfg.clean_only": True, "default_hooks.checkpoint.interval": 1000}
    config = apis.load_config(
        name, data_root=folder / "scans", work_dir=folder / "run", options=options, **settings
    )
    checkpoint = folder / "run" / f"epoch_{config.train_cfg.max_epochs}.pth"
    if not checkpoint.exists():
        apis.train(config)
    inferencer = apis.PointCloudInferencer(checkpoint, show_progress=False)
    return lambda scans: inferencer(scans)["predictions"]


def column(predictions: list[dict[str, Any]], key: str) -> np.ndarray:
    return np.array([prediction[key] for prediction in predictions])


def forest_features(file: Path) -> np.ndarray:
    """Size in the scan's units, and covariance features of the whole and of neighbourhoods."""
    xyz = read_scan(file).xyz.astype(np.float64)
    xyz -= xyz.mean(0)
    footprint = np.ptp(xyz[:, :2] @ np.linalg.eigh(np.cov(xyz[:, :2].T))[1], axis=0)
    near = xyz[KDTree(xyz).query(xyz, 16)[1]]
    features = [len(xyz), np.ptp(xyz[:, 2]), *footprint]
    for groups in (xyz[None], near - near.mean(1, keepdims=True)):
        values, vectors = np.linalg.eigh(groups.transpose(0, 2, 1) @ groups)
        low, middle, high = (values / (values[:, 2:] + 1e-12)).T
        features += [np.mean(high - middle), np.mean(middle - low), np.mean(low)]
        features += [*np.abs(vectors[:, 2, ::2]).mean(0)]
    return np.array(features)


def accuracy_figures(predict: Any, training: Files, test: Files, draw: int) -> Figures:
    forest = RandomForestClassifier(500, random_state=draw)
    forest.fit([forest_features(file) for file in training], labels(training))
    answers = predict(test)
    is_right = column(answers, "label") == labels(test)
    generator = np.random.default_rng(draw)
    noise = [generator.normal(size=(count, 3)) for count in (300, 1000, 5000)]
    ground = [generator.uniform(size=(count, 3)) * (20, 20, 0.1) for count in (300, 1000, 5000)]
    return {
        "accuracy": is_right.mean(),
        "forest": forest.score([forest_features(file) for file in test], labels(test)),
        "calibration error": calibration_error(column(answers, "score"), is_right),
        "known that pass": 1 - column(answers, "unknown").mean(),
        "noise unknown": column(predict(noise), "unknown").mean(),
        "ground unknown": column(predict(ground), "unknown").mean(),
    }


def size_figures(predict: Any, test: Files) -> Figures:
    giants = predict([20 * read_scan(file).xyz for file in test])
    is_same = column(giants, "label") == labels(test)
    figures = {"accuracy": (column(predict(test), "label") == labels(test)).mean()}
    for name in np.unique(labels(test)):
        scores = (column(giants, "score") * is_same)[labels(test) == name]
        figures[f"highest score as {name} at 20 times the size"] = scores.max()
    return figures | {"unknown at 20 times the size": column(giants, "unknown").mean()}


def measure(root: Path, name: str, folder: Path, draw: int, case: str) -> Figures:
    training, test = split(root, draw, int(case) if case.isdigit() else None)
    if case == "size":
        return size_figures(trained(name, training, test, folder, seed=draw, inputs=["size"]), test)
    if not case.startswith("without "):
        predict = trained(name, training, test, folder, seed=draw)
        return accuracy_figures(predict, training, test, draw)
    strangers = sorted((root / case.removeprefix("without ")).iterdir())
    training, test = ([f for f in files if f not in strangers] for files in (training, test))
    novelty = column(trained(name, training, test, folder, seed=draw)(test + strangers), "novelty")
    return {"AUROC": roc_auc_score([0] * len(test) + [1] * len(strangers), novelty)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", type=Path)
    parser.add_argument("--work-dir", type=Path, required=True)
    parser.add_argument("--draws", type=int, default=3)
    parser.add_argument("--config", default="robust_pointnext_folder")
    parser.add_argument("--cases", nargs="+", help="of 5, 10, all, size and 'without CLASS'")
    arguments = parser.parse_args()
    classes = sorted(path.name for path in arguments.root.iterdir() if path.is_dir())
    rows = []
    for case in arguments.cases or ("5", "all", "10", "size", *(f"without {c}" for c in classes)):
        draws = []
        for draw in range(arguments.draws):
            folder = arguments.work_dir / case / str(draw)
            if not (saved := folder / "figures.json").exists():
                figures = measure(arguments.root, arguments.config, folder, draw, case)
                saved.write_text(json.dumps(figures))
            draws.append(json.loads(saved.read_text()))
        rows += [(case, key, [figures[key] for figures in draws]) for key in draws[0]]
    for case, key, values in rows:
        print(f"{case:18}{key:48}{np.mean(values):.3f}  ({', '.join(f'{v:.3f}' for v in values)})")


if __name__ == "__main__":
    main()
