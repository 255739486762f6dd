"""Where two JSON values differ."""

import math
from collections.abc import Iterator

# Sums over an output round differently on another CPU.
_SAME_FIGURE = 1e-6


def untruths(stated: object, found: object) -> Iterator[str]:
    """The last digits of a figure do not count."""
    for place, a, b in _differences(stated, found, _SAME_FIGURE):
        yield f"{place} is {a}, and the evidence gives {b}"


def changes(before: object, after: object) -> Iterator[str]:
    for place, a, b in _differences(before, after, 0.0):
        yield f"{place} was {a}, and is now {b}"


def _differences(
    a: object, b: object, tolerance: float, place: str = ""
) -> Iterator[tuple[str, str, str]]:
    if isinstance(a, dict) and isinstance(b, dict):
        for key in {**a, **b}:
            yield from _differences(a.get(key), b.get(key), tolerance, f"{place}.{key}".lstrip("."))
    elif isinstance(a, list) and isinstance(b, list) and len(a) == len(b):
        for index, (x, y) in enumerate(zip(a, b, strict=True)):
            label = y.get("id", y.get("name", index)) if isinstance(y, dict) else index
            yield from _differences(x, y, tolerance, f"{place}[{label}]")
    elif not _is_same(a, b, tolerance):
        yield place, _brief(a), _brief(b)


def _is_same(a: object, b: object, tolerance: float) -> bool:
    if isinstance(a, float) and isinstance(b, float):
        return math.isclose(a, b, rel_tol=tolerance) or (math.isnan(a) and math.isnan(b))
    return a == b


def _brief(value: object) -> str:
    return f"a list of {len(value)}" if isinstance(value, list) else f"{value!r:.80}"
