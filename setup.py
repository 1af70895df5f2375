"""Maps projects/adaptpoint and configs/ into one package. Metadata is in pyproject.toml."""

from setuptools import find_namespace_packages, setup


def packages(folder: str, name: str) -> list[str]:
    inner = find_namespace_packages(folder, exclude=["*__pycache__"])
    return [name, *(f"{name}.{package}" for package in inner)]


FOLDERS = {"adaptpoint": "projects/adaptpoint", "adaptpoint.configs": "configs"}

setup(
    package_dir=FOLDERS,
    packages=[package for name, folder in FOLDERS.items() for package in packages(folder, name)],
    package_data={
        "adaptpoint": ["py.typed", "weights/*"],
        "adaptpoint.evaluation": ["published.csv"],
    },
)
