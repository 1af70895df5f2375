"""The report's terms, for a reader who does not know the field."""

from collections.abc import Iterator

from ..evaluation.sections import Section

# What each built-in corruption does to a cloud.
DAMAGES = {
    "scale": "stretching or squashing",
    "jitter": "noise in the positions",
    "dropout_global": "points missing all over",
    "dropout_local": "whole patches missing",
    "add_global": "stray points all around",
    "add_local": "clumps of stray points",
    "rotate": "tilting",
    "occlusion": "a view from one side only",
    "lidar": "a view in a laser scanner's lines",
    "density_inc": "denser patches",
    "density": "thinner patches",
    "cutout": "small holes",
    "uniform": "even noise in the positions",
    "gaussian": "noise in the positions",
    "impulse": "a few points knocked out of place",
    "upsampling": "extra points near the surface",
    "background": "stray points all around",
    "rotation": "slight tilting",
    "shear": "slanting",
    "distortion": "bending",
    "distortion_rbf": "smooth warping",
    "distortion_rbf_inv": "local warping",
}

_CLASSIFYING = {
    "Accuracy": "The share of clouds that were given the right class.",
    "Precision": "Of the clouds that the model gave a class, the share that really are of it.",
    "Recall": "Of the clouds that really are of a class, the share that the model found.",
    "Confidence": "The probability that the model gives its own answer.",
    "Calibration error": "The average gap between the model's confidence and how often it is "
    "right. At 0, nine in ten answers given with 90% confidence are right. Few test clouds make "
    "it look larger.",
}
_SEGMENTING = {
    "mIoU": "How well the predicted parts of an object overlap its true parts, from 0 to 100%. "
    "Instance mIoU is the mean over all objects.",
}
_CORRUPTING = {
    "Corruption, severity": "A kind of damage done to copies of the test clouds, and its strength "
    "from 1 to 5. A suite is a set of such copies.",
    "mOA": "The mean score over all corruptions and severities. Higher is better.",
    "Protocol": "Under full, the model gets every point. Under crop, added points are cut off "
    "first, which makes those corruptions easier.",
}
_RATING = {
    "CE, mCE": "Corruption error: a model's errors as a percentage of a baseline model's, for one "
    "corruption and on average. Below 100 is better than the baseline.",
    "RmCE": "The same for what a model loses between clean and corrupted clouds.",
}


def terms(sections: list[Section]) -> dict[str, str]:
    """Those that these sections' part of the page uses, with their meanings."""
    return dict(term for section in sections for term in _terms_of(section))


def _terms_of(section: Section) -> Iterator[tuple[str, str]]:
    yield "Cloud", "The 3D points of one object, such as one scan. A clean cloud is undamaged."
    yield from (_SEGMENTING if "mIoU" in section.metric else _CLASSIFYING).items()
    yield (
        "95% interval",
        "The range in which a figure would likely lie with far more test clouds of the same kind.",
    )
    yield "Epoch, loss", "One round of training, and the error that training lowers."
    if any(
        "unknown_share" in run.get("clean_details", {}) for row in section.rows for run in row.runs
    ):
        yield "Unknown", "The model's warning that a cloud is unlike those it learned from."
    if any(len(row.runs) > 1 for row in section.rows):
        yield (
            "Runs, ±",
            "Trainings that differ only in chance (the seed), and their standard deviation.",
        )
    if section.differences:
        yield (
            "p",
            "How often chance alone would give so large a difference. Below 0.05 is the usual bar.",
        )
    if section.corruptions:
        yield from _CORRUPTING.items()
    if section.baseline:
        yield from _RATING.items()
    if section.error_rates():
        yield "ER", "Error rate: the share of corrupted clouds that were given the wrong class."
    damages = [
        f"{short}: {DAMAGES[name]}"
        for name, short in section.corruptions.items()
        if name in DAMAGES
    ]
    if damages:
        yield (
            f"The {len(damages)} corruptions" if len(damages) > 1 else "The corruption",
            "; ".join(damages) + ".",
        )
