"""Where the accuracy of a quantised or narrowed model goes, overall and by layer."""

import math
from collections.abc import Iterator

from rich.text import Text

from runparity._api.records import Cell
from runparity._base.text import columns, printable

_FIGURES = {"quantising_db": "quantising", "runtime_db": "runtime", "delivered_db": "delivered"}
_MEANINGS = (
    "the float model against the reference",
    "the reference against the runtime",
    "the float model against the runtime",
)


def accuracy_lines(cell: Cell) -> Iterator[str]:
    worst = cell.worst_vector
    if worst is None or (figures := worst.accuracy) is None or figures.quantising_db is None:
        return
    yield f"accuracy on vector {worst.name!r}, as signal to noise:"
    for (field, name), meaning in zip(_FIGURES.items(), _MEANINGS, strict=True):
        yield f"  {name:10}  {decibels(getattr(figures, field), ' dB'):>8}  {meaning}"


def layer_table(cell: Cell) -> list[Text]:
    """Only the columns that have figures."""
    layers = cell.layers
    shown = [
        (side, field)
        for side in ("own", "total")
        for field in _FIGURES
        if any(getattr(getattr(layer, side), field) is not None for layer in layers)
    ]
    table: list[list[Text | str]] = [
        ["", "", "", "allowance", *(f"{side} dB:" for side, _ in shown)],
        ["layer", "module", "verdict", "used", *(_FIGURES[field] for _, field in shown)],
    ]
    for layer in layers:
        style = {"pass": "green", "mismatch": "bold red"}.get(layer.status, "magenta")
        used = "-" if layer.allowance_used is None else f"{layer.allowance_used:.2g}"
        figures = (decibels(getattr(getattr(layer, side), field)) for side, field in shown)
        names = printable(layer.name), printable(layer.module)
        table.append([*names, Text(layer.status, style), used, *figures])
    legend = f"own: on {'the file' if cell.inside else 'PyTorch'}'s inputs to the layer"
    legend += "; total: with the error that it inherits" * any(s == "total" for s, _ in shown)
    return [*columns(table), Text(legend, "dim")]


def decibels(figure: float | None, unit: str = "") -> str:
    if figure is None:
        return "-"
    return "exact" if figure == math.inf else f"{figure:.1f}{unit}"
