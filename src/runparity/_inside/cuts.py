"""The steps whose results are worth looking for in a file."""

from runparity._inside.tape import ELEMENTWISE, MOVING, Step, Tape

# Fewer numbers than this can agree by chance.
_FEWEST_ELEMENTS = 4


def cuts_of(tape: Tape) -> list[Step]:
    """A product's result after its bias and batch norm, an activation's, a sum, and the outputs.

    A file may hold more, but converters fold and regroup what lies between these.
    """
    roots: dict[int, int] = {}
    for step in tape.steps.values():
        inherited = {roots[index] for index in step.reads}
        is_unary = len(inherited) == 1 and (step.role in ELEMENTWISE or step.role == "view")
        roots[step.index] = inherited.pop() if is_unary else step.index
    return [step for step in tape.steps.values() if _is_cut(tape, step, roots)]


def readers_of(tape: Tape, step: Step) -> list[Step]:
    """Those that do more than view its result."""
    readers = (tape.steps[index] for index in step.readers)
    return [
        r for each in readers for r in (readers_of(tape, each) if each.role == "view" else [each])
    ]


def _is_cut(tape: Tape, step: Step, roots: dict[int, int]) -> bool:
    if not step.dtype.is_floating_point or step.is_exact or step.role in (*MOVING, "input"):
        return False
    if step.role == "output":
        return True
    readers = readers_of(tape, step)
    if step.shape.numel() < _FEWEST_ELEMENTS:
        return False
    if len(readers) == 1 and readers[0].role in ("shift", "factor"):
        return False
    is_in_activation = all(roots[reader.index] == roots[step.index] for reader in readers)
    return not (step.role == "pointwise" and roots[step.index] != step.index and is_in_activation)
