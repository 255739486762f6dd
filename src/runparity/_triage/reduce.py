"""Shrinking a case while it fails in the same way."""

import contextlib
import math
import time
from collections.abc import Callable, Iterator

from runparity._graph.cutting import cut
from runparity._graph.graph import Sketch
from runparity._triage import shrinking
from runparity._triage.inquiry import Inquiry, Trial, progress


class _OutOfTime(Exception):
    pass


def reduce(inquiry: Inquiry, seconds: float) -> tuple[Trial, bool]:
    """Return the smallest failure found, and whether the search came to its end."""
    search = _Search(inquiry, inquiry.plainest())
    inquiry.engine.stop_at = time.monotonic() + seconds
    try:
        with contextlib.suppress(_OutOfTime):
            search.run()
            return search.best, True
        return search.best, False
    finally:
        inquiry.engine.stop_at = math.inf


class _Search:
    def __init__(self, inquiry: Inquiry, start: Trial) -> None:
        self.inquiry, self.best = inquiry, start

    def run(self) -> None:
        self._drop_operators()
        self._repeat(shrinking.fewer_outputs)
        self._repeat(shrinking.plainer_tensors)
        self._repeat(shrinking.smaller_shapes)
        self._repeat(shrinking.fewer_axes)
        for name in self.best.sketch.tensors():
            self._first_of(shrinking.simpler_values(self.best.sketch, name))

    def _drop_operators(self) -> None:
        """Delta debugging, from halves down to single operators."""
        size = len(self.best.sketch.operators)
        while size > 1:
            size = min(size, len(self.best.sketch.operators))
            size = (size + 1) // 2
            while self._first_of(self._without(size)) and len(self.best.sketch.operators) > size:
                pass

    def _without(self, size: int) -> Iterator[Sketch]:
        """From the end, so that of several faults the first remains."""
        sketch = self.best.sketch
        steps = sketch.operators
        for start in reversed(range(0, len(steps), size)):
            if rest := steps[:start] + steps[start + size :]:
                part = cut(sketch, rest)
                # A cut may add the copies that it has just dropped.
                if len(part.operators) < len(steps):
                    yield part

    def _repeat(self, candidates: Callable[[Trial], Iterator[Sketch]]) -> None:
        while self._first_of(candidates(self.best)):
            pass

    def _first_of(self, candidates: Iterator[Sketch]) -> bool:
        for sketch in candidates:
            self._check_clock()
            if not _runs(sketch):
                continue
            trial = self.inquiry.attempt(sketch)
            if self.inquiry.fails_alike(trial.cell):
                self.best = trial
                progress(
                    "Fails with {operators} operators, {elements} elements".format(
                        **size_of(sketch)
                    )
                )
                return True
            self._check_clock()
        return False

    def _check_clock(self) -> None:
        if time.monotonic() >= self.inquiry.engine.stop_at:
            raise _OutOfTime


def size_of(sketch: Sketch) -> dict[str, int]:
    elements = sum(tensor.numel() for tensor in sketch.tensors().values())
    return {"operators": len(sketch.operators), "elements": elements}


def _runs(sketch: Sketch) -> bool:
    """Most smaller shapes do not fit together, which PyTorch says far sooner than export."""
    try:
        for _ in sketch.walk(sketch.samples[-1]):
            pass
    except Exception:
        return False
    return bool(sketch.outputs)
