"""How well a cell agrees with PyTorch on the model's task."""

import textwrap
from collections.abc import Iterator

from runparity._api.records import Cell
from runparity._api.task_records import Agreement
from runparity._base.text import columns, counted

_MAX_TEXTS = 3
_WIDTH = 96
_AGAINST = {"reference": "PyTorch", "float": "the float model"}


def agreement_lines(cell: Cell) -> Iterator[str]:
    texts = [(vector.name, vector.generation) for vector in cell.vectors if vector.generation]
    for name, written in texts[:_MAX_TEXTS]:
        yield from [f"sample {name!r}:"] * (len(texts) > 1)
        yield f"PyTorch writes      {written.expected!r}"
        yield f"the runtime writes  {written.actual!r}"
        yield str(written)
        steps = " ".join(f"{kl:.0e}" if kl else "0" for kl in written.kl)
        yield from textwrap.wrap(f"KL by token: {steps}", _WIDTH, subsequent_indent="  ")
    doubted = {gate.requirement for gate in cell.unmeasured_gates}
    for against, whom in _AGAINST.items():
        if figures := [
            figure for figure in cell.agreement if figure.against == against and figure.is_telling
        ]:
            samples = counted(max(figure.samples for figure in figures), "sample")
            if (count := max(figure.predictions for figure in figures)) > figures[0].samples:
                samples = f"{counted(count, 'prediction')} from {samples}"
            intervals = " (95% interval)" * any(figure.interval for figure in figures)
            yield f"agreement with {whom} on {samples}{intervals}:"
            yield from (
                f"  {line.plain}" for line in columns([_row(figure, doubted) for figure in figures])
            )
            uneven = (f for f in figures if f.worst and f.spell(f.worst[0][1]) != f.spell(f.value))
            shown = next(uneven, None)
            if against == "reference" and shown:
                worst = ", ".join(f"{name} ({shown.spell(value)})" for name, value in shown.worst)
                yield f"  worst by {shown.title}: {worst}"
    # The table has the missed ones.
    yield from (gate.words for gate in cell.unmeasured_gates)


def promotion_lines(cell: Cell) -> Iterator[str]:
    if (promotion := cell.promotion) is None:
        return
    outcome, *causes = promotion.phrases()
    yield outcome
    yield from (f"  {cause}" for cause in causes)
    if promotion.is_confirmed:
        if written := promotion.generation:
            yield f"  the runtime then writes {written.actual!r}"
        yield "to apply that, before you export the half-precision model:"
        yield from textwrap.indent(promotion.code, "    ").split("\n")


def _row(figure: Agreement, doubted: set[str]) -> list[str]:
    gates = (
        f"{gate} {'NOT MEASURED' if gate in doubted else 'met' if met else 'NOT MET'}"
        for gate, met in figure.requirements.items()
    )
    return [figure.title, str(figure), ", ".join(gates) or figure.meaning]
