"""Sizes in bytes, as people write them."""

import re

from runparity._base.errors import UsageError

_SIZE = re.compile(r"(\d+(?:\.\d*)?|\.\d+) *(?:([kmgt])i?)?(b?)", re.IGNORECASE)
_UNITS = "kmgt"


def parse_size(value: object) -> int:
    """Units are binary, and a bare number means GiB."""
    match = _SIZE.fullmatch(str(value).strip())
    if match is None or not float(match[1]):
        raise UsageError(f"{value!r} is not a size. Write it as in 4GB or 500MB.")
    power = _UNITS.index(match[2].lower()) + 1 if match[2] else 0 if match[3] else 3
    return int(float(match[1]) * 1024**power)


def format_size(size: int) -> str:
    power = min(max((size.bit_length() - 1) // 10, 1), 3)
    return f"{size / 1024**power:.1f} {_UNITS[power - 1].upper()}iB"
