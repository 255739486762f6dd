"""Bringing a run of an earlier release up to date, in memory, and what such a run cannot say."""

import math

from runparity._api.records import FORMAT, Cell, Element, Run, VectorResult, other_shards
from runparity._runs.secrets import Secrets, slow_digest

# Format 1 did not record these settings of an environment, so their absence is no change.
LATER_SETTINGS = ("adapter", "fingerprint", "limits")


def upgraded(run: Run) -> Run:
    if run.format < 2:
        for vector in (vector for cell in run.cells for vector in cell.vectors):
            _count_special_values(vector)
    for cell in run.cells:
        _name_gates(cell)
    _hide_options(run)
    if run.missing_shards and not run.merged_shards:
        # An early merge listed only the shards that it lacked.
        run.merged_shards = other_shards(run.missing_shards, run.missing_shards)
    run.format = FORMAT
    if "the hunt was interrupted" in run.notes:
        run.finished = ""  # Earlier releases gave such a hunt an end.
    return run


def predates_inconclusive(cell: Cell) -> bool:
    """Format 1, which has no digest, called a vector that proves nothing a pass."""
    return not cell.case_digest


def _name_gates(cell: Cell) -> None:
    """Earlier releases named them only in the figures."""
    figures = (figure for figure in cell.agreement if figure.against == "reference")
    if not cell.gates and (gates := [gate for figure in figures for gate in figure.requirements]):
        cell.gates = gates


def _hide_options(run: Run) -> None:
    """Earlier releases stored the options, and messages as the toolchain gave them."""
    for name, environment in run.environments.items():
        if options := environment.options:
            environment.options_digest = environment.options_digest or slow_digest(options)
            hide = Secrets(environment, options).hide_in
            run.cells = [hide(cell) if cell.environment == name else cell for cell in run.cells]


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
