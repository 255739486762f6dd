"""The case of a checked model. The file that `runparity check` leaves in a run calls `declare`."""

from collections.abc import Sequence
from pathlib import Path

import torch

from runparity._api.cases import Case, CaseDefinition, define_case
from runparity._base.errors import UsageError
from runparity._check import from_function, from_hub, from_program
from runparity._check.inputs import vectors_from
from runparity._check.model import Model
from runparity._check.source import Source, parse_source


def declare(model: str, *, inputs: Sequence[str], dtypes: Sequence[str]) -> CaseDefinition:
    source = parse_source(model)
    # Now, since a worker imports the file to learn the operators that the model registers.
    if source.kind == "function":
        from_function.import_seeded(source)
    elif source.kind == "program":
        from_program.import_providers(Path(source.place))

    def build(dtype: torch.dtype | None = None) -> Case:
        return case_of(load_model(source, dtype), inputs)

    return define_case(build, source.name, dtypes, tags=["own-model"], is_one_of_many=True)


def load_model(source: Source, dtype: torch.dtype | None) -> Model:
    if source.kind == "function":
        return from_function.load(source, dtype)
    if source.kind == "program":
        return from_program.load(Path(source.place), dtype)
    return from_hub.load(source.place, dtype)


def case_of(model: Model, inputs: Sequence[str]) -> Case:
    own = model.stream or model.examples
    vectors = vectors_from(list(map(Path, inputs)), model) if inputs else own
    if not vectors:
        names = ", ".join(map(str, model.slots or [])) or "its inputs"
        raise UsageError(
            f"the model comes without inputs. Give --inputs, a file that holds {names}, or "
            "return (module, inputs)."
        )
    return Case(model.module, vectors, **model.settings)
