"""Wires a file to a subject, or says why it is not for that model."""

import contextlib
from collections.abc import Iterator, Sequence

from runparity._api.artifacts import Misfit, Port
from runparity._api.cases import Provenance
from runparity._base.errors import UsageError
from runparity._cases.flatten import FlatVector
from runparity._engine.subject import Subject
from runparity._files import names
from runparity._files.links import port_of
from runparity._files.pairing import Pairing, pair
from runparity._files.tokens import TokenWiring, of_any_length, token_place
from runparity._files.wiring import FileWiring
from runparity._workers.specs import Found


@contextlib.contextmanager
def refusing(found: Found) -> Iterator[None]:
    """Before a run, a file that does not fit is a wrong call."""
    try:
        yield
    except Misfit as misfit:
        raise UsageError(f"{found.name}: {misfit}") from None


def wiring_for(found: Found, subject: Subject) -> FileWiring:
    """By the first vector that the file takes. Raises Misfit."""
    misfits = []
    for vector in {str(v.shapes): v for v in [subject.example, *subject.vectors]}.values():
        try:
            return _wired(found, subject, vector)
        except Misfit as misfit:
            misfits.append(misfit)
    raise misfits[0]


def is_piecewise(found: Found, own: Sequence[str], provenance: Provenance) -> bool:
    """Whether the file gets a text in its own way. Not if the model itself takes the cache."""
    ports = found.inputs or []
    has_cache = found.is_stateful or any(names.past_of(port.name) for port in ports)
    takes_text = token_place(ports) is not None and any(name.endswith(names.TOKENS) for name in own)
    is_own = any(names.past_of(name) or name == "cache_position" for name in own)
    return provenance.is_step or (takes_text and has_cache and not is_own)


def paired_inputs(
    found: Found, own: Sequence[Port], provenance: Provenance, *, any_size: bool = False
) -> Pairing:
    ports = found.inputs
    if ports and is_piecewise(found, [port.name for port in own], provenance):
        ports = of_any_length(ports)
    mapping = {**_numbers(ports or (), len(own), provenance), **provenance.mapping}
    return pair("input", ports, own, mapping, any_size=any_size)


def _numbers(ports: Sequence[Port], tensors: int, provenance: Provenance) -> dict[str, str]:
    """An exporter may bake a number in, or make it an input. Then it gets the model's."""
    titles = [port.name or f"input{place}" for place, port in enumerate(ports)]
    has_all = len(ports) == tensors + len(provenance.numbers)
    found = {}
    for place, name, value in provenance.numbers:
        named = (title for title in titles if names.plain(title) == names.plain(name))
        if title := next(named, titles[place] if has_all else ""):
            found[title] = repr(float(value))
    return found


def paired_outputs(
    found: Found, own: Sequence[Port], provenance: Provenance, *, any_size: bool
) -> Pairing:
    return pair("output", found.outputs, own, provenance.mapping, any_size=any_size)


def input_ports(subject: Subject, vector: FlatVector) -> list[Port]:
    case = subject.case
    titles = case.provenance.inputs or subject.arguments.names(case.module)
    given = zip(titles, vector.tensors, strict=True)
    return [port_of(name, tensor.dtype, tensor.shape) for name, tensor in given]


def _wired(found: Found, subject: Subject, vector: FlatVector) -> FileWiring:
    provenance, own = subject.case.provenance, input_ports(subject, vector)
    inputs = paired_inputs(found, own, provenance)
    forms = subject.output_forms
    titles = subject.arguments.output_names
    titles = titles if len(titles) == len(forms) else [""] * len(forms)
    given = [port_of(name, *form) for name, form in zip(titles, forms, strict=True)]
    if provenance.is_step:
        is_by_token = not found.outputs or len(found.outputs[0].shape or "...") == 3
        shape = given[0].shape or ()
        given = [Port("logits", given[0].dtype, [shape[0], 1, shape[1]] if is_by_token else shape)]
    piecewise = is_piecewise(found, [port.name for port in own], provenance)
    any_size = piecewise or vector.shapes != subject.example.shapes
    outputs = paired_outputs(found, given, provenance, any_size=any_size)
    if outputs.unused:
        problem = f"it does not give {outputs.own_title(outputs.unused[0])}."
        raise outputs.misfit(problem, "Give a model that returns just the file's tensors.")
    if not piecewise:
        return FileWiring(inputs, outputs, is_stateful=found.is_stateful)
    return TokenWiring(inputs, outputs, found, is_step=provenance.is_step)
