"""The contract between the harness and a runtime's adapter."""

from __future__ import annotations

import inspect
import json
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from importlib import metadata
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from runparity._api.artifacts import Artifact, Contents
from runparity._api.taps import Excerpt, InnerTensor
from runparity._base.errors import UsageError

if TYPE_CHECKING:
    import torch

Execution = Literal["native", "emulated", "simulated"]
_FACTS_FILE = "runparity-build.json"


class Blaming(Exception):
    """`nodes` names the nodes at fault, in the program that `compile` was given."""

    nodes: Sequence[str] = ()

    def __init__(self, *args: object, nodes: Iterable[str] = ()) -> None:
        super().__init__(*args)
        self.nodes = [nodes] if isinstance(nodes, str) else list(dict.fromkeys(nodes))


class Unsupported(Blaming):
    """The toolchain declined the program, in words that the adapter recognises."""


class CannotExecute(Exception):
    """The program is built, but this machine cannot execute it."""


class DeviceLost(Exception):
    """The device went away. This is no verdict on the runtime."""


class LoweredOp(NamedTuple):
    """One operator of the built program, under the toolchain's name for it.

    `outputs` are the program's outputs that depend on it, which tells the cases of a pack apart.
    `delegated` and `device` say where it runs, for runtimes that choose. The device is "unknown"
    if such a runtime does not tell.
    """

    name: str
    outputs: Sequence[int]
    delegated: bool | None = None
    device: str | None = None


class Pass(NamedTuple):
    """One pass of a compile. An `optional` one is left out when `without` names it."""

    name: str
    changed: bool
    optional: bool = False


class Runner:
    """A runtime plus a recipe. A `name`, `compile` and `load` make a working runner.

    Options are JSON-serialisable keywords of the constructor. Every method runs in a worker
    process.
    """

    name: str

    # The toolchain's distributions, the one that gives the runtime its version first.
    packages: Sequence[str] = ()
    install_hint: str = ""
    # Releases by package. One that the Python lacks is installed apart, as for NAME@VERSION.
    managed: Mapping[str, str] = MappingProxyType({})
    # Those of the `packages` that npm has. `kit.npm_folder` finds their files.
    from_npm: Sequence[str] = ()

    # When `compile` raises, it is called again with `self.recipe` set to the next of these.
    recipes: Sequence[str] = ()
    recipe: str = ""

    # The optional passes that `compile` is to leave out. Only triage sets any.
    without: Sequence[str] = ()

    # Whether `compile` needs `self.module`: the case's own code, in its first state. That takes
    # and returns the same tensors as the program. Such a runner is never cached.
    needs_module: bool = False
    module: torch.nn.Module

    # The threads that execute a program. The worker's torch is set to as many.
    threads: int = 1

    # Whether independent cases may be compiled as one graph.
    packs: bool = False

    # The suffixes of users' own files that `inspect` and `adopt` take, such as ".pte".
    formats: Sequence[str] = ()

    # Whether programs execute in processes of their own, so that the worker, and with it a
    # connection, can go on after an error or a wrong answer.
    isolated: bool = False
    # From `load` on: when the worker will be stopped, by `time.monotonic`.
    deadline: float = math.inf

    # Read after `hardware`, which may set it.
    execution: Execution = "native"
    # The narrowest floating type that the recipe computes in, if narrower than the program's.
    compute_dtype: str | None = None
    # That to which the weights are rounded first, if it has less range than `compute_dtype`.
    weights_dtype: str | None = None
    flushes_subnormals: bool = False
    # Types that cross the boundary as another and are restored, such as {"int64": "int32"}.
    boundary_dtypes: Mapping[str, str] = MappingProxyType({})

    def compile(self, program: torch.export.ExportedProgram, folder: Path) -> None:
        """Write the artifact's files into folder."""
        raise NotImplementedError

    def load(self, folder: Path) -> Callable[..., Sequence[torch.Tensor]]:
        """Return a fresh instance of the compiled program.

        Its inputs are checked after each call. If the runtime computes from buffers of its own,
        copy them back into the tensors that the instance was given.
        """
        raise NotImplementedError

    def passes(self, program: torch.export.ExportedProgram, folder: Path) -> Iterable[Pass]:
        """Compile the program into a spare folder, and say what each pass did, in order.

        If the compile fails, give the passes so far, with the one that raised as `changed`.
        """
        return ()

    def inspect(self, artifact: Artifact) -> Contents:
        """Say what a user's own file holds, or raise Misfit.

        The declarations are read afterwards, so set those that depend on the file.
        """
        return Contents(artifact.method or "", weights=artifact.weights)

    def adopt(
        self, artifact: Artifact, program: torch.export.ExportedProgram, folder: Path
    ) -> None:
        """In place of `compile`: put that file into folder, for `load`.

        Its instance then takes and gives the file's own tensors, as `inspect` listed them.
        `program` has the model's inputs, outputs and state, but perhaps not its operators.
        """
        raise NotImplementedError

    def tap(
        self, folder: Path, inputs: Sequence[torch.Tensor], keep: Callable[[InnerTensor], None]
    ) -> Sequence[torch.Tensor]:
        """Make one call of the file that `adopt` put into folder, as a fresh instance would.

        Give `keep` its inputs and the result of each operator, each after those that it reads.
        Return its outputs. Raise CannotExecute if this file does not show them.
        """
        raise NotImplementedError

    def excerpt(
        self, folder: Path, inputs: Sequence[torch.Tensor], known: Sequence[str], result: str
    ) -> Excerpt:
        """For `repro`: the operators that compute one tapped tensor from the `known` ones."""
        raise Unsupported(f"{self.name} cannot cut a piece out of a file")

    def unquantise(
        self, folder: Path, nodes: Sequence[str], weights: Sequence[torch.Tensor]
    ) -> Sequence[str]:
        """Change the adopted file as if its quantiser had been told to leave these nodes out.

        `weights` are the model's for those nodes, in no order. Return the names to tell it.
        """
        raise Unsupported(f"{self.name} cannot change how a file is quantised")

    def attach(self, device: Mapping[str, Any]) -> None:
        """Take the [devices.NAME] table that the configuration names. Connect only on first use."""
        raise UsageError(
            f"{self.name} executes in Python, and cannot use device {device['name']}. Install "
            "runparity on the device, and name it with --tx."
        )

    def unavailable(self) -> str | None:
        """Say why the runner cannot work on this machine and what cures that, or return None."""
        missing = [name for name in self.packages if not _is_installed(name)]
        if not missing:
            return None
        # Without torch's release, pip would replace it to suit the toolchain's newest.
        kept = [f"torch=={metadata.version('torch')}"] if _is_installed("torch") else []
        cure = self.install_hint or " ".join(["pip install", *missing, *kept])
        return f"{', '.join(missing)} {'are' if missing[1:] else 'is'} not installed. Run: {cure}"

    def describe(self) -> Mapping[str, Any]:
        """Return the flags and target that shape the artifact, as JSON. Part of the cache key."""
        return {}

    def cache_key(self) -> Any:
        """Opt in to the cache: return, as JSON, whatever else shapes the artifact.

        The options, `describe`, the contents of `packages` and the adapter's source are in the
        key already. None means no caching. Only a class that defines this itself is cached.
        """
        return None

    def hardware(self) -> Mapping[str, Any] | None:
        """Describe the device that executes, as JSON, if it is not the host's CPU."""
        return None

    def preload(self) -> None:
        """Import the toolchain. Workers are forked afterwards, so start no threads."""

    def preload_runtime(self) -> None:
        """Import only what `load` needs, so that a run from the cache imports no compiler.

        If it is a static method, the runners of one module that inherit it share that import.
        """

    def close(self) -> None:
        """Release what outlives an instance, such as a connection. The worker ends afterwards."""

    def bare_calls(self, dtypes: Sequence[str], notes: Sequence[str]) -> str | None:
        """Return Python that defines `build(program)` with the toolchain alone, for `repro`.

        `build` does what `compile` and `load` do for `self.recipe`. With `needs_module` it is
        `build(module, example)`. `dtypes` are those of the program's tensors, and `notes` those of
        its cell, with the kind of its mismatch. By default this renders the Jinja template
        `repro.py.in` of the class's package, or `NAME.repro.py.in` beside its module.
        """
        from jinja2 import Template

        module = Path(inspect.getfile(type(self)))
        prefix = "" if module.stem == "__init__" else f"{module.stem}."
        path = module.with_name(f"{prefix}repro.py.in")
        if not path.is_file():
            return None
        template = Template(path.read_text(encoding="utf-8"), trim_blocks=True, lstrip_blocks=True)
        text: str = template.render(runner=self, dtypes=dtypes, notes=notes)
        return text.strip() or None

    def record(
        self, folder: Path, *, notes: Iterable[str] = (), operators: Iterable[LoweredOp] = ()
    ) -> None:
        """From `compile` or `load`: put in the cell what the adapter did and what was built."""
        known_notes, known_operators = read_facts(folder)
        notes = [notes] if isinstance(notes, str) else notes
        facts = {
            "notes": list(dict.fromkeys([*known_notes, *notes])),
            "operators": list(operators) or known_operators,
        }
        (folder / _FACTS_FILE).write_text(json.dumps(facts))


def read_facts(folder: Path) -> tuple[list[str], list[LoweredOp]]:
    path = folder / _FACTS_FILE
    if not path.exists():
        return [], []
    facts = json.loads(path.read_text())
    return facts["notes"], [LoweredOp(*fields) for fields in facts["operators"]]


def _is_installed(distribution: str) -> bool:
    try:
        metadata.distribution(distribution)
    except metadata.PackageNotFoundError:
        return False
    return True
