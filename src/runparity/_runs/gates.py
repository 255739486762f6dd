"""The gates of a run that are not shown to be met."""

from collections.abc import Sequence

from runparity._api.records import Cell


def unmet_gates_of(cells: Sequence[Cell]) -> tuple[list[str], list[str]]:
    """A line for each that is missed, and one for each that could not be measured."""
    return (
        [f"{cell.id}: {gate.words}" for cell in cells for gate in cell.missed_gates],
        [f"{cell.id}: {gate.words}" for cell in cells for gate in cell.unmeasured_gates],
    )
