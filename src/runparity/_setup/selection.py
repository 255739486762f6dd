"""Which rows a run's options select."""

import re
from collections.abc import Iterable, Sequence
from contextlib import closing, nullcontext

from runparity._base.errors import UsageError, describe_exception, unknown
from runparity._base.imports import import_export
from runparity._cases.suites import Row
from runparity._engine.attempt import Failure
from runparity._engine.guard import Guard
from runparity._engine.job import Job
from runparity._setup.options import RunOptions


def select_rows(
    rows: Sequence[Row], options: RunOptions, optional_tags: Iterable[str], expression: str = ""
) -> list[Row]:
    """A row with an optional tag needs its name in --case, or the tag in --tag or `expression`."""
    _require_known("case", options.case, {n for r in rows for n in (r.case, r.definition.name)})
    _require_known("tag", options.tag, {tag for row in rows for tag in row.definition.tags})
    asked = {*options.tag, *re.findall(r"\w+", expression)}
    unasked = set() if options.case else set(optional_tags) - asked
    return [
        row
        for row in rows
        if (not options.dtype or row.dtype in options.dtype)
        and (not options.case or row.case in options.case or row.definition.name in options.case)
        and (not options.tag or not set(options.tag).isdisjoint(row.definition.tags))
        and unasked.isdisjoint(row.definition.tags)
    ]


def matches_keyword(expression: str, names: Iterable[str]) -> bool:
    """pytest's -k, outside pytest: each word is looked for in any of the names."""
    from _pytest.mark.expression import Expression

    lowered = [name.lower() for name in names]

    def matches(word: str, /, **_: object) -> bool:
        return any(word.lower() in name for name in lowered)

    try:
        return not expression.strip() or Expression.compile(expression).evaluate(matches)
    except Exception as error:
        raise UsageError(
            f"-k {expression!r} is not an expression ({describe_exception(error)}). "
            "Join words with and, or, not."
        ) from None


def using_operators(rows: Iterable[Row], wanted: Sequence[str]) -> list[Row]:
    """This has to export each case. One that does not export has no operators."""
    import_export()
    names = [_operator_name(name) for name in wanted]
    listed = list(rows)
    guard = Guard[int, list[str]](lambda: nullcontext(lambda index: _operators(listed[index])))
    with closing(guard):
        return [
            row
            for index, row in enumerate(listed)
            if any(f"{op}.".startswith(f"{name}.") for op in guard(index) for name in names)
        ]


def _operators(row: Row) -> list[str]:
    from runparity._engine.engine import DEFAULT_CELL_TIMEOUT
    from runparity._engine.subject import Subject

    try:
        return Subject(Job.of(row), DEFAULT_CELL_TIMEOUT).ops
    except Failure:
        return []


def _operator_name(written: str) -> str:
    import torch

    name = written.strip().removeprefix("torch.ops.").removeprefix("torch.").replace("::", ".")
    first = name.partition(".")[0]
    if first != "aten" and ("." not in name or hasattr(torch.ops.aten, first)):
        name = f"aten.{name}"
    namespace, operator, *_ = [*name.split("."), ""]
    if namespace == "aten" and not hasattr(torch.ops.aten, operator):
        everything = torch._C._dispatch_get_all_op_names()
        known = {op.partition(".")[0].replace("::", ".") for op in everything}
        raise UsageError(unknown("operator", name, known))
    return name


def _require_known(what: str, names: Iterable[str], known: set[str]) -> None:
    for name in names:
        if name not in known:
            raise UsageError(f"{unknown(what, name, known)} `runparity list` shows the cases.")
