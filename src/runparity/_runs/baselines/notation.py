"""A failure as a baseline writes it: `mismatch (values), error 2.6, wrong 7`."""

import functools
import re
from typing import Any, get_args

from runparity._api.vocabulary import KINDS, STATUSES, Stage
from runparity._base.errors import UsageError, unknown
from runparity._runs.failure import Failure

_SYMPTOM = re.compile(r"(unstable\b)? *(\w+)? *(?:\( *([\w-]+) *\))? *(?:at +(\w+))?")
_FIGURE = re.compile(r"([a-z_-]+)[ =]+(\S+)")
_FIGURES = {"error": float, "wrong": int, "non-finite": int}
_EXAMPLES = '"error at compile: MESSAGE" or "mismatch (values), error 0.25, wrong 7"'


def spell(failure: Failure) -> str:
    figures = {"error": failure.error, "wrong": failure.wrong}
    figures["non-finite"] = failure.non_finite or None
    known = (f"{name} {value}" for name, value in figures.items() if value is not None)
    text = ", ".join([failure.symptom, *known])
    return f"{text}: {failure.message}" if failure.message else text


@functools.lru_cache(maxsize=4096)
def parse(written: str) -> Failure:
    head, _, message = written.partition(":")
    symptom, *figures = " ".join(head.lower().replace("_", "-").split()).split(",")
    match = _SYMPTOM.fullmatch(symptom.strip())
    if not (match and (match[1] or match[2])):
        raise UsageError(f"{written!r} describes no failure. Write it as in {_EXAMPLES}.")
    unstable, status, kind, stage = match.groups()
    words = {"status": (status, STATUSES), "kind": (kind, KINDS), "stage": (stage, get_args(Stage))}
    fields: dict[str, Any] = dict(map(_figure, filter(None, map(str.strip, figures))))
    for name, (word, choices) in words.items():
        if word and word not in choices:
            raise UsageError(unknown(name, word, choices))
        fields[name] = word
    return Failure(**fields, unstable=bool(unstable), message=message.strip())


def _figure(written: str) -> tuple[str, float]:
    match = _FIGURE.fullmatch(written)
    if match and match[1] not in _FIGURES:
        raise UsageError(unknown("figure", match[1], _FIGURES))
    try:
        if match:
            return match[1].replace("-", "_"), _FIGURES[match[1]](match[2])
    except ValueError:
        pass
    raise UsageError(f"{written!r} is no figure. Write it as in error 0.25, or wrong 1200.")
