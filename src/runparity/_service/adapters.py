"""Making a runner from its class's address, and checking it against the contract."""

import inspect
import re
from collections.abc import Iterable
from importlib import import_module, metadata
from pathlib import Path
from types import ModuleType
from typing import Any, get_args

from runparity._api.runner import DeviceLost, Execution, Runner
from runparity._base.dtypes import dtype_name
from runparity._base.errors import UsageError, unknown
from runparity._base.imports import explain_import_error, import_file
from runparity._service import artifacts, overlay
from runparity._service.fingerprint import fingerprint
from runparity._service.origins import versions

RUNNER_NAME = re.compile(r"\w[\w.+-]*")
_METHODS = {"compile": ("program", "folder"), "load": ("folder",)}


def make_runner(
    target: str, options: dict[str, Any], device: dict[str, Any] | None = None
) -> Runner:
    """`target` is `module:Class` or `FILE.py:Class`."""
    cls = _find_class(target)
    for method, parameters in _METHODS.items():
        wanted = f"def {method}(self, {', '.join(parameters)})"
        if getattr(cls, method) is getattr(Runner, method):
            raise UsageError(f"{target} has no `{method}` method. Add: {wanted}")
    try:
        inspect.signature(cls).bind(**options)
    except TypeError as error:
        accepted = inspect.signature(cls).parameters
        wrong = [unknown("option", name, accepted) for name in options if name not in accepted]
        problem = wrong[0] if wrong else f"{error}. Set it under `options` in runparity.toml."
        raise UsageError(f"{target}: {problem}") from None
    runner = cls(**options)
    _check(runner, target)
    if device is not None:
        runner.attach(device)
    return runner


def describe(
    runner: Runner, modules: Iterable[ModuleType], artifact: dict[str, Any] | None
) -> dict[str, Any]:
    """`modules` are those that making the runner imported."""
    try:
        unavailable, is_lost = overlay.missing() or runner.unavailable(), False
        hardware = None if unavailable else runner.hardware()
    except DeviceLost as error:
        unavailable, is_lost, hardware = str(error) or "the device does not answer.", True, None
    found = artifacts.inspect(runner, **artifact) if artifact and not unavailable else None
    compute_dtype = runner.compute_dtype and dtype_name(runner.compute_dtype)
    description = {
        "name": runner.name,
        "summary": (type(runner).__doc__ or "").strip().partition("\n")[0],
        "unavailable": unavailable,
        "is_lost": is_lost,
        "isolated": runner.isolated,
        "packages": list(runner.packages),
        "managed": {
            name: release
            for name, release in runner.managed.items()
            if not any(metadata.distributions(name=name))
        },
        "versions": versions([*runner.packages, "torch", *overlay.packages()]),
        "formats": list(runner.formats),
        "artifact": found,
        "recipes": [] if artifact else list(runner.recipes),
        "packs": runner.packs and not artifact,
        "needs_module": runner.needs_module and not artifact,
        "threads": runner.threads,
        "from_npm": list(runner.from_npm),
        "tells_passes": type(runner).passes is not Runner.passes and not artifact,
        "taps": type(runner).tap is not Runner.tap,
        "preloads": type(runner).preload is not Runner.preload,
        "preloads_runtime": type(runner).preload_runtime is not Runner.preload_runtime,
        "shared_runtime": _shared_runtime(type(runner)),
        "declarations": {
            "execution": runner.execution,
            "compute_dtype": compute_dtype,
            "weights_dtype": runner.weights_dtype and dtype_name(runner.weights_dtype),
            "flushes_subnormals": runner.flushes_subnormals,
            "boundary_dtypes": dict(runner.boundary_dtypes),
        },
    }
    if unavailable:
        return description
    identity, for_cache = fingerprint(runner, modules)
    threads = {"threads": runner.threads} if runner.threads > 1 else {}
    return {
        **description,
        "details": {**runner.describe(), **threads},
        "hardware": None if hardware is None else dict(hardware),
        "identity": identity,
        "fingerprint": None if artifact or runner.needs_module else for_cache,
    }


def preload_shared_runtime(target: str) -> None:
    _find_class(target).preload_runtime()  # type: ignore[call-arg]


def _shared_runtime(cls: type[Runner]) -> str:
    """The target of the class whose static `preload_runtime` it has, if both are of one module.

    A subclass from elsewhere may set something up that must come before that import.
    """
    owner = next(base for base in cls.__mro__ if "preload_runtime" in vars(base))
    is_static = isinstance(vars(owner)["preload_runtime"], staticmethod)
    is_beside = owner.__module__ == cls.__module__ and owner.__qualname__.isidentifier()
    return f"{owner.__module__}:{owner.__name__}" if is_static and is_beside else ""


def _find_class(target: str) -> type[Runner]:
    place, _, name = target.rpartition(":")
    try:
        module = import_file(Path(place)) if place.endswith(".py") else import_module(place)
    except (Exception, SystemExit) as error:
        raise UsageError(explain_import_error(place, error)) from None
    cls = getattr(module, name, None)
    if cls is None:
        classes = [key for key, value in vars(module).items() if _is_runner(value)]
        raise UsageError(f"{place}: {unknown('class', name, classes)}")
    if not _is_runner(cls):
        raise UsageError(f"{target} is not a runner. Derive it from runparity.Runner.")
    found: type[Runner] = cls
    return found


def _is_runner(value: object) -> bool:
    return isinstance(value, type) and issubclass(value, Runner) and value is not Runner


def _check(runner: Runner, target: str) -> None:
    name = getattr(runner, "name", None)
    if not isinstance(name, str) or not RUNNER_NAME.fullmatch(name):
        raise UsageError(
            f"{target} needs a name of letters, digits and hyphens, as in: name = 'my-npu'"
        )
    for method, parameters in _METHODS.items():
        try:
            inspect.signature(getattr(runner, method)).bind(*parameters)
        except TypeError:
            wanted = f"def {method}(self, {', '.join(parameters)})"
            raise UsageError(f"{target}: `{method}` has other parameters. Use: {wanted}") from None
    if runner.execution not in get_args(Execution):
        raise UsageError(f"{target}: {unknown('execution', runner.execution, get_args(Execution))}")
    for attribute in ("packages", "from_npm", "recipes", "formats"):
        if isinstance(getattr(runner, attribute), str):
            raise UsageError(f"{target}: `{attribute}` is one string. Make it a list of strings.")
