"""Generated graphs as cases. The file that a hunt leaves in its run calls `declare`."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from runparity._api.cases import Case, CaseDefinition, define_case
from runparity._base.dtypes import NATIVE
from runparity._base.errors import UsageError
from runparity._cases.suites import Row
from runparity._fuzz.generator import Generated, Generator
from runparity._fuzz.messages import Lineage
from runparity._graph.module import as_case

SUITE = "fuzz"


def row_of(made: Generated, seed: int) -> Row:
    """For a hunter, which has no file to import it from."""
    build, name = functools.partial(_case_of, made), _name(seed, made.number)
    return Row(
        SUITE,
        "",
        "",
        CaseDefinition(build, name, (NATIVE,), {"": {}}, made.tags, "", {}),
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

    for number in numbers:
        define_case(builder(number), _name(lineage.seed, number), None, is_one_of_many=True)


def _name(seed: int, number: int) -> str:
    return f"graph_{seed}_{number}"


def _case_of(made: Generated) -> Case:
    return replace(as_case(made.graph), notes=[f"made from {', '.join(made.history)}"])
