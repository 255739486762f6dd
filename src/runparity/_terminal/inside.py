"""What was found inside a user's own file."""

from collections.abc import Iterator

from runparity._api.parts import Inside, Layer
from runparity._api.records import Cell
from runparity._base.text import columns, counted
from runparity._terminal.accuracy import decibels

_MOST_WRONG = 8
_MOST_COSTLY = 5


def inside_lines(cell: Cell) -> Iterator[str]:
    if (inside := cell.inside) is None:
        return
    wrong = [layer for layer in cell.layers if layer.status == "mismatch"]
    yield f"inside the file, on {cell.layers_vector!r}: {inside}"
    yield f"  {_tally(cell, inside, len(wrong))}"
    for layer in wrong[:_MOST_WRONG]:
        yield f"  {layer.name} ({', '.join(layer.ops) or 'output'}): {layer.message}"
    if wrong[_MOST_WRONG:]:
        yield f"  and {len(wrong) - _MOST_WRONG:,} more: see that the file has this model's weights"
    if inside.change:
        yield f"  {inside.change}"
    # Whoever ships float16 that passes has nothing to decide.
    if cell.quantised or cell.status != "pass":
        yield from _costliest(cell.layers)
    if cell.unquantising:
        first, *rest = cell.unquantising.phrases()
        yield from (first, *(f"  {phrase}" for phrase in rest))


def _tally(cell: Cell, inside: Inside, wrong: int) -> str:
    unjudged = sum(layer.status == "inconclusive" for layer in cell.layers)
    rest = f"; {counted(unjudged, 'layer')} could not be judged" if unjudged else ""
    if wrong:
        return f"{counted(wrong, 'layer')} {'is' if wrong == 1 else 'are'} wrong{rest}:"
    if unjudged == len(cell.layers):
        return "no layer could be judged: see that the file has this model's weights"
    cause = "quantising" if cell.quantised else "rounding"
    return f"no layer is wrong: {cause} explains what each one loses{rest}"


def _costliest(layers: list[Layer]) -> Iterator[str]:
    costs = {n: layer.cost_db for n, layer in enumerate(layers) if layer.cost_db is not None}
    if not costs:
        return
    yield "layers that cost most, as signal to noise in dB:"
    rows = [["", "own", "so far", "output, if it alone erred", ""]]
    for layer in (layers[n] for n in sorted(costs, key=costs.__getitem__)[:_MOST_COSTLY]):
        figures = layer.own.delivered_db, layer.total.delivered_db, layer.cost_db
        note = layer.message if layer.status == "pass" else ""
        rows.append([layer.name, *map(decibels, figures), note])
    yield from (f"  {line.plain}".rstrip() for line in columns(rows))
