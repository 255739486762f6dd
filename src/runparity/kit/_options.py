"""Checks of the options that come from a user's configuration."""

from collections.abc import Sequence

from runparity._base.errors import UsageError

_MOST_THREADS = 1024


def one_of(option: str, value: str, choices: Sequence[str]) -> str:
    """Return the choice that the value names, in any letter case."""
    if (choice := str(value).strip().lower()) not in choices:
        raise UsageError(f"option {option} is {value!r}. Choose from: {', '.join(choices)}.")
    return choice


def flag_list(option: str, value: Sequence[str]) -> list[str]:
    """Return command-line flags, given as a list or as one string."""
    flags = value.split() if isinstance(value, str) else value
    if not isinstance(flags, list | tuple) or not all(str(f).startswith("-") for f in flags):
        raise UsageError(f'option {option} is {value!r}. Give a list like ["--name=value"].')
    return [str(flag) for flag in flags]


def thread_count(value: int) -> int:
    """Return the option `threads`, for the runner's attribute of that name."""
    if type(value) is not int or not 1 <= value <= _MOST_THREADS:
        raise UsageError(f"option threads is {value!r}. Give a number from 1 to {_MOST_THREADS}.")
    return value
