"""Text that stays text in a bug report."""

import re


def code(text: str) -> str:
    fence, pad = _fence(text, 1), " " if "`" in text else ""
    return f"{fence}{pad}{text}{pad}{fence}"


def fenced(text: str, language: str = "") -> str:
    return f"{_fence(text, 3)}{language}\n{text}\n{_fence(text, 3)}"


def _fence(text: str, shortest: int) -> str:
    return "`" * max([shortest, *(len(run) + 1 for run in re.findall("`+", text))])
