"""A runner as the host knows it, without importing its adapter."""

from pathlib import PurePath
from typing import Any, Self

from pydantic import BaseModel, model_validator

from runparity._api.artifacts import Port
from runparity._api.records import Declarations, Stamp
from runparity._service.origins import is_same_torch


class ArtifactSpec(BaseModel):
    """A user's own file, by its absolute path."""

    path: str
    weights: str | None = None
    method: str | None = None

    def __str__(self) -> str:
        files = ",".join(filter(None, [self.path, self.weights]))
        return f"{files}:{self.method}" if self.method else files


class Found(BaseModel):
    """The `Contents` of such a file."""

    files: list[Stamp]
    marks: str = ""
    method: str = ""
    inputs: list[Port] | None = None
    outputs: list[Port] | None = None
    runner: str = ""
    cpu_features: list[str] | None = None
    methods: list[str] = []
    bits: int = 0
    block: int = 0
    quantises_activations: bool = False
    is_stateful: bool = False
    optimisations: list[str] = []
    notes: list[str] = []

    def as_described(self) -> dict[str, Any]:
        """As JSON, only what a model needs to know of it."""
        told = self.model_dump(mode="json", include={"method", "inputs", "outputs", "is_stateful"})
        return {"files": [{"path": self.files[0].path, "sha256": "", "size": 0}], **told}

    @property
    def name(self) -> str:
        return PurePath(self.files[0].path).name

    @property
    def address(self) -> str:
        return f"{self.files[0].path}:{self.method}"

    @property
    def quantised(self) -> str:
        """In words. Empty if it is not."""
        weights = [f"{self.bits}-bit weights"] if self.bits else []
        activations = ["quantised activations"] if self.quantises_activations else []
        return " and ".join([*weights, *activations])


class RunnerSpec(BaseModel):
    """How to start a runner. `path` goes ahead of its Python's own packages."""

    name: str
    selector: str
    target: str
    options: dict[str, Any] = {}
    device: dict[str, Any] | None = None
    python: str | None = None
    path: list[str] = []
    artifact: ArtifactSpec | None = None

    @property
    def adapter(self) -> str:
        """The target without a file's folder, which differs between machines."""
        place, _, name = self.target.rpartition(":")
        return f"{PurePath(place).name}:{name}"


class Description(BaseModel):
    """What a runner says of itself on one host. Without a fingerprint nothing is cached.

    Every available runner has an `identity`, which covers its code and its toolchain.
    `managed` holds the releases that it asks for and still lacks.
    `is_lost` means that it is unavailable only because its device does not answer.
    `shared_runtime` is the target of a class whose `preload_runtime` serves several runners.
    """

    name: str
    summary: str
    unavailable: str | None
    packages: list[str]
    versions: dict[str, str]
    managed: dict[str, str] = {}
    from_npm: list[str] = []
    recipes: list[str]
    packs: bool
    needs_module: bool = False
    threads: int = 1
    tells_passes: bool = False
    taps: bool = False
    preloads: bool
    preloads_runtime: bool = False
    shared_runtime: str = ""
    declarations: Declarations
    details: dict[str, Any] = {}
    hardware: dict[str, Any] | None = None
    identity: str = ""
    fingerprint: str | None = None
    is_lost: bool = False
    isolated: bool = False
    formats: list[str] = []
    artifact: Found | None = None

    @property
    def toolchain(self) -> str:
        return self.packages[0] if self.packages else self.name

    @property
    def version(self) -> str:
        return self.versions.get(self.toolchain, "")

    @property
    def has_other_torch(self) -> bool:
        return "torch" in self.versions and not is_same_torch(self.versions["torch"])

    @model_validator(mode="after")
    def _compile_alone_under_other_torch(self) -> Self:
        """A pack has no source from which it could be exported again."""
        self.packs = self.packs and not self.has_other_torch
        return self
