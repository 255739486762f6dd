"""Bringing a run of an earlier format up to the present one, in memory."""

import math

from runparity._api.records import FORMAT, Element, Run, VectorResult
from runparity._runs.secrets import slow_digest


def upgraded(run: Run) -> Run:
    if run.format < 2:
        for vector in (vector for cell in run.cells for vector in cell.vectors):
            _count_special_values(vector)
    for environment in run.environments.values():
        environment.options_digest = environment.options_digest or slow_digest(environment.options)
    run.format = FORMAT
    if "the hunt was interrupted" in run.notes:
        run.finished = ""  # Earlier releases gave such a hunt an end.
    return run


def _count_special_values(vector: VectorResult) -> None:
    """Format 1 left misplaced NaN and infinity out of the figures, which could look perfect."""
    if vector.status != "mismatch" or vector.max_abs_error is None:
        return
    vector.max_finite_error = vector.finite_error
    shown = filter(None, [vector.worst, *vector.samples]) if vector.wrong_elements else ()
    if vector.non_finite_errors or any(map(_is_special, shown)):
        vector.max_abs_error = math.inf
        if vector.max_ulps is not None:
            vector.max_ulps, vector.snr_db = math.inf, -math.inf


def _is_special(element: Element) -> bool:
    return not (math.isfinite(element.expected) and math.isfinite(element.actual))
