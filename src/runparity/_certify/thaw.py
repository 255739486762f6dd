"""A frozen profile's rows as cases, and its references as the judge takes them."""

import functools
from typing import Any

import torch

from runparity._api.cases import Case, Previous
from runparity._api.sweeps import Sweep
from runparity._base.errors import UsageError
from runparity._cases.flatten import FlatVector
from runparity._certify.oracles import Frozen
from runparity._certify.profile import (
    INPUTS,
    REFERENCES,
    FrozenRow,
    FrozenVector,
    Profile,
    Reference,
)
from runparity._certify.tensors import unpack, unsqueezed, with_strides
from runparity._engine.job import Job
from runparity._graph.module import as_case
from runparity._graph.storing import from_stored
from runparity._judge.expected import Expected


class Thaw:
    def __init__(self, profile: Profile) -> None:
        self.profile = profile

    def expected(self, vector: FrozenVector) -> list[list[Expected]]:
        try:
            return [[*map(self._expected, call)] for call in vector.references]
        except (KeyError, TypeError) as error:
            raise UsageError(
                f"profile {self.profile.label} has a reference that this release cannot read "
                f"({error}). Upgrade runparity."
            ) from None

    def job(self, row: FrozenRow) -> Job:
        """It has the id of the suite's row, and needs nothing of the suite."""
        return Job(
            row.suite,
            row.case,
            row.dtype,
            lambda: self._case(row),
            place=f"profile {self.profile.label}",
            source=row.source,
            tags=[row.family],
            oracle=functools.partial(Frozen, {v.name: self.expected(v) for v in row.vectors}),
            rules=self.profile.rules(row),
        )

    def input(self, name: str) -> torch.Tensor:
        tensor = unsqueezed(name, self._inputs[name])
        return with_strides(tensor, self.profile.manifest.strides.get(name))

    def _expected(self, reference: Reference) -> Expected:
        named = reference.tensors.items()
        tensors = {field: unsqueezed(name, self._references[name]) for field, name in named}
        fields: dict[str, Any] = reference.fields | tensors
        return Expected(**fields)

    def _case(self, row: FrozenRow) -> Case:
        vectors = [FlatVector(v.name, v.category, [*map(self._call, v.calls)]) for v in row.vectors]
        case = as_case(from_stored(row.program, self.input, vectors))
        if row.sweep is None:
            return case
        return Case(case.module, Sweep(lambda: case.vectors, **row.sweep.model_dump()))

    def _call(self, inputs: list[str | int]) -> tuple[torch.Tensor | Previous, ...]:
        return tuple(Previous(x) if isinstance(x, int) else self.input(x) for x in inputs)

    @functools.cached_property
    def _inputs(self) -> dict[str, torch.Tensor]:
        return unpack(INPUTS, self.profile.files[INPUTS])

    @functools.cached_property
    def _references(self) -> dict[str, torch.Tensor]:
        return unpack(REFERENCES, self.profile.files[REFERENCES])
