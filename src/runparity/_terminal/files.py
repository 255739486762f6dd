"""How a user's own file was fitted to the model."""

from collections.abc import Iterator

from runparity._api.records import Cell

_MOST_SHAPES = 4


def file_lines(cell: Cell) -> Iterator[str]:
    yield from cell.fit
    own = list(dict.fromkeys(vector.shapes for vector in cell.samples if vector.shapes))
    further = [vector.shapes for vector in cell.vectors if vector.is_further]
    if own:
        more = f"; {len(own) - _MOST_SHAPES:,} more" if own[_MOST_SHAPES:] else ""
        also = f", and to try its other sizes, at {'; '.join(further)}" if further else ""
        yield f"ran at {'; '.join(own[:_MOST_SHAPES])}{more}{also}"
