"""How well a cell agrees with PyTorch on the model's task."""

from collections.abc import Iterator

from runparity._api.records import Agreement, Cell
from runparity._api.tasks import FIGURES
from runparity._base.text import columns, counted

_AGAINST = {"reference": "PyTorch", "float": "the float model"}


def agreement_lines(cell: Cell) -> Iterator[str]:
    for against, whom in _AGAINST.items():
        if figures := [figure for figure in cell.agreement if figure.against == against]:
            samples = counted(max(figure.samples for figure in figures), "sample")
            intervals = " (95% interval)" * any(figure.low is not None for figure in figures)
            yield f"agreement with {whom} on {samples}{intervals}:"
            yield from (f"  {line.plain}" for line in columns(list(map(_row, figures))))
            if against == "reference" and (shown := next((f for f in figures if f.worst), None)):
                worst = ", ".join(f"{name} ({shown.spell(value)})" for name, value in shown.worst)
                yield f"  worst by {shown.name}: {worst}"


def _row(figure: Agreement) -> list[str]:
    gates = (f"{gate} {'met' if met else 'NOT MET'}" for gate, met in figure.requirements.items())
    return [figure.name, str(figure), ", ".join(gates) or FIGURES.get(figure.name, "")]
