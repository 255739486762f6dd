"""Where a fault is planted."""

from collections.abc import Hashable

from torch.export import ExportedProgram

from .variant import Variant, Vectors


def places(
    fault: type[Variant], program: ExportedProgram, vectors: Vectors, *, is_large: bool
) -> dict[str, Hashable | None]:
    """By the end of the trial's label. A large model gets only the harder place."""
    if fault.strikes_last_vector:
        shared = {mark for calls in vectors[:-1] for mark in _marks(fault, program, calls)}
        own = [mark for mark in _marks(fault, program, vectors[-1]) if mark not in shared]
        return {", in one layer": own[len(own) // 2]} if own else {}
    marks = _marks(fault, program, vectors[0][:1])
    everywhere = {", in all layers": None} if marks else {}
    one = {", in one layer": marks[len(marks) // 2]} if marks[1:] else {}
    return (one or everywhere) if is_large else everywhere | one


def _marks(fault: type[Variant], program: ExportedProgram, calls) -> list[Hashable]:
    scout = fault(program, only="nowhere")
    for call in calls:
        scout(*call)
    return list(scout.layers)
