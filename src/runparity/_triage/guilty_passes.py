"""Finding the pass of a compiler that a failure needs."""

from runparity._graph.graph import Graph
from runparity._triage.inquiry import Inquiry


def guilty_passes(inquiry: Inquiry, failing: Graph) -> list[str]:
    """Those without which the graph passes. Earlier ones only prepare the ground for the last."""
    if inquiry.sought.status not in ("mismatch", "error"):
        return []
    suspects = [each.name for each in inquiry.passes(failing) if each.changed and each.optional]
    if len(suspects) > 2 and inquiry.fails_alike(inquiry.attempt(failing, suspects).cell):
        return []
    inquiry.guilty = []
    for name in suspects:
        inquiry.progress(f"Trying without the pass {name}")
        if inquiry.attempt(failing, [name]).cell.status == "pass":
            inquiry.guilty.append(name)
    return inquiry.guilty
