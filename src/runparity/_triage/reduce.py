"""Shrinking a case while it fails in the same way."""

import math
import time
from collections.abc import Callable, Iterator

from runparity._api.records import Cell
from runparity._graph import shrinking
from runparity._graph.cutting import cut
from runparity._graph.drawing import with_drawn_values
from runparity._graph.graph import Graph
from runparity._triage.failing_part import find_failing_part
from runparity._triage.inquiry import GraphTrial, Inquiry

# Each costs a compile, and a failure that needs the real values pays for them all.
_DRAWS = 6


class _OutOfTime(Exception):
    pass


def reduce(inquiry: Inquiry, seconds: float, hides_values: bool) -> tuple[list[GraphTrial], bool]:
    """Return the failures found, the smallest last, and whether the search came to its end."""
    if not seconds:
        inquiry.evaluate_again()
    start = (find_failing_part(inquiry) if seconds else None) or inquiry.plainest()
    search = Shrinker(inquiry, start, inquiry.fails_alike)
    # While the tensors are large, a draw is likeliest to have a value that the failure needs.
    drawing = [search.draw_values] if hides_values else []
    is_finished = search.within(seconds, search.shrink_graph, *drawing, search.shrink_tensors)
    return search.history, is_finished


def drawn(inquiry: Inquiry, trial: GraphTrial) -> GraphTrial | None:
    """The same failure on drawn values, if it comes with any."""
    search = Shrinker(inquiry, trial, inquiry.fails_alike)
    search.draw_values()
    return search.best if search.best.is_drawn else None


class Shrinker:
    """`history` has the trials for which `fails` holds, each made from the one before."""

    def __init__(self, inquiry: Inquiry, start: GraphTrial, fails: Callable[[Cell], bool]) -> None:
        self.inquiry, self.history, self._fails = inquiry, [start], fails
        self._tried: set[tuple[str, ...]] = set()

    @property
    def best(self) -> GraphTrial:
        return self.history[-1]

    def within(self, seconds: float, *stages: Callable[[], None]) -> bool:
        """Whether the stages came to their end."""
        self.inquiry.engine.stop_at = time.monotonic() + seconds
        try:
            for stage in stages:
                stage()
        except _OutOfTime:
            return False
        finally:
            self.inquiry.engine.stop_at = math.inf
        return True

    def shrink_graph(self) -> None:
        if self.inquiry.is_large and self.best.cell.stage == "compile":
            self._first_of(shrinking.all_ones(self.best.graph))
        self._drop_operators()
        self._repeat(self._fewer_outputs)
        self._repeat(shrinking.plainer_tensors)

    def draw_values(self) -> None:
        if not self.best.is_drawn:
            self.inquiry.progress("Trying drawn values in place of the real ones")
            draws = (with_drawn_values(self.best.graph, seed) for seed in range(_DRAWS))
            if self._first_of(draws):
                self.best.is_drawn = True

    def shrink_tensors(self) -> None:
        self._repeat(self._smaller_shapes)
        self._repeat(shrinking.fewer_axes)
        for name in self.best.graph.tensors():
            self._first_of(shrinking.simpler_values(self.best.graph, name))

    def _drop_operators(self) -> None:
        """Delta debugging, from halves down to single operators."""
        size = len(self.best.graph.operators)
        while size > 1:
            size = min(size, len(self.best.graph.operators))
            size = (size + 1) // 2
            while self._first_of(self._without(size)) and len(self.best.graph.operators) > size:
                pass

    def _without(self, size: int) -> Iterator[Graph]:
        """From the end, so that of several faults the first remains."""
        graph = self.best.graph
        steps = graph.operators
        for start in reversed(range(0, len(steps), size)):
            if rest := steps[:start] + steps[start + size :]:
                part = cut(graph, rest)
                # A cut may add the copies that it has just dropped.
                tried = tuple(step.name for step in part.steps)
                if len(part.operators) < len(steps) and tried not in self._tried:
                    self._tried.add(tried)
                    yield part

    def _fewer_outputs(self, graph: Graph) -> Iterator[Graph]:
        worst = self.best.cell.worst_vector
        blamed = worst.output if worst and worst.output is not None else -1
        return shrinking.fewer_outputs(graph, blamed)

    def _smaller_shapes(self, graph: Graph) -> Iterator[Graph]:
        worst = self.best.cell.worst_vector
        return shrinking.smaller_shapes(graph, worst.worst.index if worst and worst.worst else [])

    def _repeat(self, candidates: Callable[[Graph], Iterator[Graph]]) -> None:
        while self._first_of(candidates(self.best.graph)):
            pass

    def _first_of(self, candidates: Iterator[Graph]) -> bool:
        for graph in candidates:
            self._check_clock()
            if not self.inquiry.runs(graph):
                continue
            trial = self.inquiry.attempt(graph)
            if self._fails(trial.cell):
                trial.is_drawn = self.best.is_drawn
                self.history.append(trial)
                self.inquiry.smallest = trial.cell
                size = ", ".join(f"{name} {count}" for name, count in size_of(graph).items())
                self.inquiry.progress(f"Still fails: {size}")
                return True
            self._check_clock()
        return False

    def _check_clock(self) -> None:
        if time.monotonic() >= self.inquiry.engine.stop_at:
            raise _OutOfTime


def size_of(graph: Graph) -> dict[str, int]:
    elements = sum(tensor.numel() for tensor in graph.tensors().values())
    return {"operators": len(graph.operators), "elements": elements}
