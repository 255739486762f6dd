"""How a failure changed, when its status, kind and stage did not."""

import math
import re
from collections.abc import Iterator

from runparity._api.records import Cell, VectorResult

# A mismatch has changed when its error, or its count of elements, grew or shrank by this factor.
ERROR_FACTOR = 10.0
COUNT_FACTOR = 1.25

_INCIDENTAL = re.compile(
    r"""
    (?P<code> \b(?:status|signal|code|errno|error)[ :=]+-?(?:0x[0-9a-f]{1,4}|\d{1,4})\b )
    | [\w.@+~-]*(?:[/\\][\w.@+~-]+)+                    # A path.
    | \b(?:tmp|temp|runparity-)[\w.-]{6,}               # A temporary name.
    | 0x[0-9a-f]+ | (?<![0-9a-z])[0-9a-f][0-9a-f-]{7,}  # An address or a digest.
    | (?P<dtype> \b(?:b?float|u?int|complex|[su]?i|b?f|fp)\d{1,3}\b )
    | \d+(?:\.\d+)*
    """,
    re.VERBOSE | re.IGNORECASE,
)
_MAX_HEADLINE = 600


def message_changes(old: Cell | VectorResult, new: Cell | VectorResult) -> Iterator[str]:
    """Another exception, signal, exit status or refusal, or another wrong shape."""
    was, now = _headline(old.message), _headline(new.message)
    if new.status != "mismatch":
        is_same = _gist(was) == _gist(now)
    else:
        is_same = was == now or new.kind != "structure"
    if not is_same:
        yield f"{now} (was: {was})"


def mismatch_changes(old: VectorResult, new: VectorResult) -> Iterator[str]:
    counts = {
        "wrong elements": (old.wrong_elements, new.wrong_elements),
        "misplaced NaN or infinities": (old.non_finite_errors, new.non_finite_errors),
    }
    for name, (was, now) in counts.items():
        if was is not None and now is not None and _moved(was, now, COUNT_FACTOR):
            yield f"{name} {was:,} -> {now:,}"
    before, after = old.finite_error, new.finite_error
    # Beside misplaced NaN alone, the finite error is only rounding.
    is_rounding = _is_only_special(old) and _is_only_special(new)
    if not (before is None or after is None or is_rounding) and _moved(before, after, ERROR_FACTOR):
        yield f"largest finite error {before:.3g} -> {after:.3g}"
    if old.step is not None and new.step is not None and old.step != new.step:
        yield f"first wrong call {old.step} -> {new.step}"
    elif old.output is not None and new.output is not None and old.output != new.output:
        yield f"first wrong output {old.output} -> {new.output}"
    elif old.wrong_elements and old.worst and new.worst and old.worst.index == new.worst.index:
        got, gets = old.worst.actual, new.worst.actual
        if repr(got) != repr(gets) and not (math.isfinite(got) and math.isfinite(gets)):
            yield f"at {new.worst.index}, {got:.6g} -> {gets:.6g}"


def _moved(old: float, new: float, factor: float) -> bool:
    # Written so that a figure which became NaN, or stopped being NaN, has moved.
    return repr(old) != repr(new) and not (new < old * factor and old < new * factor)


def _is_only_special(vector: VectorResult) -> bool:
    wrong, special = vector.wrong_elements or 0, vector.non_finite_errors or 0
    return vector.kind == "special-values" and 0 < wrong <= special


def _headline(message: str) -> str:
    """The first line, with the next if it only leads up to that. The rest is a log."""
    first, _, rest = message.strip().partition("\n")
    if first.rstrip().endswith(":"):
        first += " " + rest.strip().partition("\n")[0]
    return first.strip()


def _gist(headline: str) -> str:
    """Without what differs between two runs of one failure."""
    text = _INCIDENTAL.sub(lambda m: m["code"] or m["dtype"] or "#", headline[: 4 * _MAX_HEADLINE])
    return text[:_MAX_HEADLINE]
