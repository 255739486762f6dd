"""Which rows a run's options select."""

import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager

from _pytest.mark.expression import Expression

from runparity._base.errors import UsageError, describe_exception, unknown
from runparity._base.imports import import_export
from runparity._base.plugins import is_shipped
from runparity._cases.suites import Row
from runparity._runs.operator_index import EXPORTED, Index, shipped_index
from runparity._setup.options import RunOptions
from runparity._workers.attempt import Failure
from runparity._workers.guard import Guard
from runparity._workers.settings import DEFAULT_CELL_TIMEOUT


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
    """A row that the shipped index lacks is exported. One that does not export has no operators."""
    listed, index = list(rows), Index.load(shipped_index())
    known = {name for row in index.rows.values() for name in row.get(EXPORTED, ())}
    names = [_operator_name(name, known) for name in wanted]

    def operators(number: int, row: Row) -> Sequence[str]:
        if is_shipped("suites", row.source) and EXPORTED in index.rows.get(row.id, ()):
            return index.rows[row.id][EXPORTED]
        import_export()
        return guard(number)

    @contextmanager
    def exporting() -> Iterator[Callable[[int], list[str]]]:
        # In the child, whose warnings and dumps of graphs are no part of the answer.
        with open(os.devnull, "w") as nowhere:
            os.dup2(nowhere.fileno(), 2)
        yield lambda number: _operators(listed[number])

    with closing(Guard(exporting)) as guard:
        return [
            row
            for number, row in enumerate(listed)
            if any(_is_named(op, name) for op in operators(number, row) for name in names)
        ]


def _is_named(operator: str, name: str) -> bool:
    return f"{operator}.".startswith(f"{name}.")


def _operators(row: Row) -> list[str]:
    from runparity._engine.subject import Subject
    from runparity._jobs import job_for

    try:
        return Subject(job_for(row), DEFAULT_CELL_TIMEOUT).ops
    except Failure:
        return []


def _operator_name(written: str, indexed: Collection[str]) -> str:
    name = written.strip().removeprefix("torch.ops.").removeprefix("torch.").replace("::", ".")
    for spelling in (name, f"aten.{name}"):
        if "." in spelling and any(_is_named(operator, spelling) for operator in indexed):
            return spelling

    import torch

    first = name.partition(".")[0]
    if first != "aten" and ("." not in name or hasattr(torch.ops.aten, first)):
        name = f"aten.{name}"
    namespace, operator, *_ = [*name.split("."), ""]
    if namespace == "aten" and not hasattr(torch.ops.aten, operator):
        from runparity._base.torch_internals import operator_names

        known = {op.partition(".")[0].replace("::", ".") for op in operator_names()}
        raise UsageError(unknown("operator", name, known))
    return name


def _require_known(what: str, names: Iterable[str], known: set[str]) -> None:
    for name in names:
        if name not in known:
            raise UsageError(f"{unknown(what, name, known)} `runparity list` shows the cases.")
