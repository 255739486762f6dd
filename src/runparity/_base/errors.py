"""Errors that the user can cure."""

import difflib
from collections.abc import Iterable

_MAX_LISTED = 20


class UsageError(Exception):
    """A wrong call or a bad file. The message names the cause and the cure; exit status 2."""


def unknown(what: str, name: str, known: Iterable[str]) -> str:
    """Say that a name is not known, and suggest the nearest."""
    choices = sorted(known)
    message = f"unknown {what} {name!r}."
    if nearest := difflib.get_close_matches(name.lower(), choices, n=1):
        return f"{message} Did you mean {nearest[0]!r}?"
    if 0 < len(choices) <= _MAX_LISTED:
        return f"{message} Choose from: {', '.join(choices)}."
    return message


def describe_exception(error: BaseException) -> str:
    text = str(error).strip()
    return f"{type(error).__name__}: {text}" if text else type(error).__name__


class HarnessFault(Exception):
    """runparity could not do its own part. This is no verdict on a runtime or a case."""
