"""In a large model, cheap trials come first: each try of half its graph would take minutes."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from runparity._api.records import Cell
from runparity._api.signature import base_name
from runparity._api.vocabulary import WRONG_VALUES
from runparity._base.dtypes import spell_dtype
from runparity._base.text import counted
from runparity._graph.cutting import cut
from runparity._graph.graph import Graph, Step
from runparity._graph.parts import Partition, kind
from runparity._graph.sampling import distinct_operators
from runparity._graph.shrinking import cropped
from runparity._runs.defects.failures import failures_of
from runparity._triage.inquiry import GraphTrial, Inquiry

_BLOCK = re.compile(r"(.*?\.)?\d+(?=\.|$)")
_MOST_SUSPECTS = 8


def find_failing_part(inquiry: Inquiry) -> GraphTrial | None:
    """A small part that fails as the cell does. From then on, its failure is what is sought."""
    if not (inquiry.is_large and inquiry.cell.vectors) or inquiry.faulty_layer:
        return None
    for trial in _Parts(inquiry).trials():
        if _is_alike(trial.cell, inquiry):
            inquiry.sought = inquiry.smallest = trial.cell
            return trial
    inquiry.evaluate_again()
    return None


class _Parts:
    def __init__(self, inquiry: Inquiry) -> None:
        self._inquiry, self._graph = inquiry, inquiry.forms[0]

    def trials(self) -> Iterator[GraphTrial]:
        yield from self._wrong_layer()
        self._inquiry.progress("Collecting each distinct operator")
        singles = distinct_operators(self._graph)
        suspects = [each for each in singles if self._is_suspect(each)][:_MOST_SUSPECTS]
        for single in suspects:
            yield from self._alone(single, self._small(single), "a known or named suspect")
        yield from self._in_packs([s for s in singles if not any(s is t for t in suspects)])
        for name, steps in _blocks(self._graph).items():
            self._inquiry.progress(f"Trying {name}: {counted(len(steps), 'operator')}")
            yield self._inquiry.attempt(cut(self._graph, steps))

    def _wrong_layer(self) -> Iterator[GraphTrial]:
        layers = self._inquiry.cell.layers
        wrong = [layer for layer in layers if layer.status == "mismatch"]
        # Lost precision upstream must not take the blame for a plainly wrong answer.
        wrong.sort(key=lambda layer: layer.kind == "precision" != self._inquiry.cell.kind)
        for part in Partition(self._graph).parts if wrong else ():
            if part.name == wrong[0].name:
                self._inquiry.progress(f"Trying layer {part.name}")
                yield self._inquiry.attempt(cut(self._graph, part.steps))

    def _is_suspect(self, single: Graph) -> bool:
        cell, step = self._inquiry.cell, single.operators[-1]
        matches = self._inquiry.recogniser.matches(failures_of(cell)[0])
        dtypes = {spell_dtype(tensor.dtype) for tensor in single.tensors().values()}
        calls = (call for match in matches for call in match.calls)
        is_known = any(base_name(c.op) == kind(step) and c.dtypes[0] in dtypes for c in calls)
        return is_known or step.name in cell.how.nodes or kind(step) in cell.how.operators

    def _in_packs(self, singles: Sequence[Graph]) -> Iterator[GraphTrial]:
        self._inquiry.progress(f"Trying {counted(len(singles), 'distinct operator')}, made small")
        pairs = [(single, self._small(single)) for single in singles]
        left = self._inquiry.not_passing_together([small for _, small in pairs])
        pairs = [pair for pair in pairs if any(pair[1] is graph for graph in left)]
        pairs.sort(key=lambda pair: sum(tensor.numel() for tensor in pair[1].tensors().values()))
        for number, (single, small) in enumerate(pairs, 1):
            yield from self._alone(single, small, f"{number} of {len(pairs)}")

    def _alone(self, single: Graph, small: Graph, why: str) -> Iterator[GraphTrial]:
        self._inquiry.progress(f"Trying {single.operators[-1].op} alone: {why}")
        trial = self._inquiry.attempt(small)
        # A wrong value counts only if the operator gives one at the model's own size too.
        if trial.cell.status == "mismatch" and small is not single:
            trial = self._inquiry.attempt(single)
        yield trial

    def _small(self, single: Graph) -> Graph:
        return cropped(single, self._inquiry.runs)


def _is_alike(part: Cell, inquiry: Inquiry) -> bool:
    """A wrong intermediate need not be wrong in the way that the output is."""
    whole = inquiry.cell
    if whole.kind not in WRONG_VALUES:
        return inquiry.fails_alike(part)
    return part.kind in WRONG_VALUES and (part.kind != "precision" or whole.kind == "precision")


def _blocks(graph: Graph) -> dict[str, list[Step]]:
    """The first of each kind of numbered module, and what lies in none."""
    blocks: dict[str, list[Step]] = defaultdict(list)
    for step in graph.operators:
        found = _BLOCK.match(step.origin.module)
        blocks[found[0] if found else "what lies outside the blocks"].append(step)
    firsts = {tuple(map(kind, steps)): name for name, steps in reversed(blocks.items())}
    return {
        name: steps for name, steps in blocks.items() if name in firsts.values() and len(blocks) > 1
    }
