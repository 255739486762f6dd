"""The one place that reads entry points."""

import functools
from importlib import metadata, resources
from pathlib import Path
from typing import Literal

Group = Literal[
    "runners", "artifacts", "suites", "references", "reports", "history", "certificates", "dumps"
]


def registered(group: Group) -> dict[str, metadata.EntryPoint]:
    """By name. Nothing is imported until `load` is called on one."""
    return {point.name: point for point in _all().select(group=f"runparity.{group}")}


def is_shipped(group: Group, name: str) -> bool:
    point = registered(group).get(name)
    return point is not None and point.module.startswith("runparity.")


def data_folder() -> Path:
    """The shipped defaults, tolerances, baselines and profiles."""
    return Path(str(resources.files(registered("references")["data"].module)))


@functools.cache
def _all() -> metadata.EntryPoints:
    """Once, since each look reads every installed package."""
    found = (point for package in metadata.distributions() for point in package.entry_points)
    return metadata.EntryPoints(point for point in found if point.group.startswith("runparity."))
