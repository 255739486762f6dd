"""Finding the pass of a compiler that a failure needs."""

from runparity._api.records import Cell
from runparity._graph.graph import Graph
from runparity._triage.inquiry import Inquiry


def guilty_passes(inquiry: Inquiry, failing: Graph) -> list[str]:
    """Those without which the graph passes. Earlier ones only prepare the ground for the last."""
    if inquiry.sought.status not in ("mismatch", "error"):
        return []
    suspects = [each.name for each in inquiry.passes(failing) if each.changed and each.optional]
    inquiry.guilty = _curing(inquiry, failing, suspects)
    return inquiry.guilty


def _curing(inquiry: Inquiry, failing: Graph, suspects: list[str]) -> list[str]:
    """A group is cleared at once if the graph fails just the same without all of it."""
    if len(suspects) <= 2:
        return [name for name in suspects if _without(inquiry, failing, [name]).status == "pass"]
    if inquiry.fails_alike(_without(inquiry, failing, suspects)):
        return []
    half = len(suspects) // 2
    return _curing(inquiry, failing, suspects[:half]) + _curing(inquiry, failing, suspects[half:])


def _without(inquiry: Inquiry, failing: Graph, passes: list[str]) -> Cell:
    named = f"{len(passes)} passes" if passes[1:] else f"the pass {passes[0]}"
    inquiry.progress(f"Trying without {named}")
    return inquiry.attempt(failing, passes).cell
