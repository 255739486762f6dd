"""Changing every text of a record, also in fields that a later release or a plug-in added."""

from collections.abc import Callable
from typing import Any, TypeVar

from pydantic import BaseModel

from runparity._api.defects import Defect

Edit = Callable[[str], str]
Value = TypeVar("Value")

# Records find each other by these, or they hold words of a fixed vocabulary.
_NAMES = frozenset(
    (
        *("id", "case", "dtype", "runner", "environment", "defect"),
        *("status", "kind", "stage", "category", "severity", "execution", "baseline", "marks"),
        *("ops", "operators", "before", "after", "log", "night"),
    )
)
_DEFECT_NAMES = _NAMES | {"cells", "also", "guessed"}
# What a command line is made of.
_ARGUMENTS = frozenset(("source", "selector", "selection", "bisect", "explain"))


def rewritten(value: Value, prose: Edit, argument: Edit = str) -> Value:
    """A copy with `argument` applied to the words of commands, and `prose` to all other text.

    Names stay as they are. Parts that do not change are shared with the original.
    """

    def visit(item: Any, edit: Edit) -> Any:
        if isinstance(item, str):
            return edit(item)
        if isinstance(item, BaseModel):
            return visit_record(item)
        if isinstance(item, dict):
            parts = [visit(part, edit) for part in item.values()]
            is_same = all(map(_is_unchanged, item.values(), parts))
            return item if is_same else dict(zip(item, parts, strict=True))
        if isinstance(item, list | tuple):
            parts = [visit(part, edit) for part in item]
            return item if all(map(_is_unchanged, item, parts)) else type(item)(parts)
        return item

    def visit_record(record: BaseModel) -> BaseModel:
        names, changed = _DEFECT_NAMES if type(record) is Defect else _NAMES, {}
        for name, old in (vars(record) | (record.model_extra or {})).items():
            if old and name not in names and type(old) not in (int, float):
                new = visit(old, argument if name in _ARGUMENTS else prose)
                if not _is_unchanged(old, new):
                    changed[name] = new
        return record.model_copy(update=changed) if changed else record

    result: Value = visit(value, prose)
    return result


def _is_unchanged(old: object, new: object) -> bool:
    return old is new or (isinstance(old, str) and old == new)
