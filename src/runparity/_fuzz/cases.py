"""Generated graphs as cases. The file that a hunt leaves in its run calls `declare`."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from runparity._api.cases import Case, CaseDefinition, define_case
from runparity._base.dtypes import NATIVE
from runparity._base.errors import UsageError
from runparity._base.plugins import is_shipped
from runparity._cases.suites import Row
from runparity._fuzz.generator import Generated, Generator
from runparity._fuzz.messages import Lineage
from runparity._graph.module import as_case
from runparity._jobs import GENERATED
from runparity._triage.sharing import OF_SHIPPED_PARTS

SUITE = "fuzz"


def row_of(made: Generated, seed: int, tags: Sequence[str] = ()) -> Row:
    """For a hunter, which has no file to import it from."""
    build, name = functools.partial(_case_of, made), _name(seed, made.number)
    return Row(
        SUITE,
        "",
        "",
        CaseDefinition(build, name, (NATIVE,), {"": {}}, (*made.tags, *tags), "", {}),
        "",
        NATIVE,
    )


def declare(numbers: Sequence[int], **written: Any) -> None:
    """`written` holds the fields of a `Lineage`."""
    lineage = Lineage(**written)
    generator = functools.cache(lambda: Generator(lineage))

    def builder(number: int) -> Callable[[], Case]:
        def build() -> Case:
            if (made := generator().make(number)) is None:
                raise UsageError("the suites have changed since the hunt. Use its files in found/.")
            return _case_of(made)

        return build

    tags = tags_of(lineage)
    for number in numbers:
        name = _name(lineage.seed, number)
        define_case(builder(number), name, None, tags=tags, is_one_of_many=True)


def tags_of(lineage: Lineage) -> list[str]:
    """Those of all its graphs."""
    suites = [*lineage.hosts, *lineage.sources]
    is_public = all(is_shipped("suites", name) for name in suites)
    return [GENERATED, OF_SHIPPED_PARTS] if is_public else [GENERATED]


def _name(seed: int, number: int) -> str:
    return f"graph_{seed}_{number}"


def _case_of(made: Generated) -> Case:
    return replace(as_case(made.graph), notes=[f"made from {', '.join(made.history)}"])
