"""A graph as a file of cases."""

import json
import keyword
import re
from collections.abc import Sequence

from runparity._api.cases import CATEGORIES, Previous
from runparity._api.records import Cell, Environment
from runparity._base.text import first_line
from runparity._engine.subject import Subject
from runparity._graph.graph import Graph, Sample
from runparity._graph.literals import Literals
from runparity._graph.source import (
    GLOBALS,
    Spell,
    call_tuples,
    comment,
    dynamic_shapes,
    enclosed,
    indented,
    model_class,
)
from runparity._runs.public import without_places


def _case_expression(graph: Graph, spell: Spell, subject: Subject) -> str:
    """What the function of the case returns."""
    first, shapes, tolerance = graph.samples[0], dynamic_shapes(graph), subject.case.tolerance
    if len(first.calls) == 1 and first.category == "ordinary" and not (shapes or tolerance):
        return f"Model(), {call_tuples(first, spell)[0]}"
    arguments = ["Model()", enclosed("[]", [_vector(sample, spell) for sample in graph.samples])]
    arguments += [f"dynamic_shapes={shapes}"] if shapes else []
    arguments += [f"tolerance={tolerance!r}"] if tolerance else []
    return f"Case{enclosed('()', arguments)}"


def case_file(
    graph: Graph, literals: Literals, subject: Subject, original: Cell, comments: Sequence[str]
) -> str:
    """`comments` say how the graph fails."""
    model = model_class(graph, literals)
    returned = _case_expression(graph, literals, subject)
    feeds = [v for sample in graph.samples for call in sample.calls for v in call.values()]
    needed = {
        "Case": returned.startswith("Case"),
        "Previous": any(isinstance(value, Previous) for value in feeds),
        "Tolerance": subject.case.tolerance is not None,
        "Vector": returned.startswith("Case"),
        "case": True,
    }
    name = re.sub(r"\W+", "_", subject.job.case, flags=re.ASCII).strip("_")
    is_free = name.isidentifier() and not keyword.iskeyword(name) and name not in GLOBALS
    lines = [
        comment(f"Reduced from {original.id}."),
        *comments,
        "",
        *(f"import {module}" for module in [*literals.imports(graph), "torch"]),
        "",
        f"from runparity import {', '.join(name for name, is_used in needed.items() if is_used)}",
        "",
        literals.prelude(),
        f"\n\n{model}\n\n",
        "@case",
        f"def {name if is_free and name.islower() else f'reduced_{name}'}():",
        *indented([f"return {returned}"]),
    ]
    return "\n".join(lines) + "\n"


def failure_comments(cell: Cell, environment: Environment) -> list[str]:
    headline = first_line(without_places(cell.message, environment))
    how = "" if cell.execution == "native" else f", {cell.execution}"
    return [comment(f"On {cell.runner}{how}: {cell.how}."), comment(headline)]


def _vector(sample: Sample, spell: Spell) -> str:
    calls = call_tuples(sample, spell)
    arguments = [json.dumps(sample.name, ensure_ascii=False)]
    arguments.append(calls[0] if len(calls) == 1 else f"calls={enclosed('[]', calls)}")
    if sample.category != (sample.name if sample.name in CATEGORIES else "ordinary"):
        arguments.append(f'category="{sample.category}"')
    return f"Vector{enclosed('()', arguments)}"
