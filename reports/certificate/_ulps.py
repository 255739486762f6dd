"""The errors of a certificate's swept functions: a table, and a small plot for each."""

import itertools
import math
from collections.abc import Iterator, Sequence

from runparity import Certificate, SweepResult

from .._text import one_line
from ._blocks import (
    GREEN,
    INK,
    RED,
    RULE,
    WIDTH,
    Block,
    Heading,
    Label,
    Paragraph,
    Plot,
    Stroke,
    Table,
)

_PER_LINE, _HEIGHT = 2, 84
_LEFT, _RIGHT, _TOP, _BASE = 30, 10, 14, 68
_PYTORCH = "#b4bcc9"
_LEAST = 1 / 8
_LEVELS = {0.5: "0.5", 2.0: "2", 10.0: "10", 100.0: "100", 1e4: "1e4"}
_SIZES = {2.0**-10: "0.001", 1.0: "1", 2.0**10: "1024"}

_Swept = tuple[str, bool, SweepResult]


def ulp_section(certificate: Certificate) -> Iterator[Block]:
    swept = [
        (one_line(row.id.partition("/")[2], 40), row.state == "pass", row.sweep)
        for row in certificate.rows
        if row.sweep
    ]
    if not swept:
        return
    yield Heading("Errors in ULPs", starts_page=True)
    yield Paragraph(
        "Each error is the distance from the true result, so a correctly rounded function has at "
        "most 0.5. Over all inputs the largest error is a bound. Inputs with a subnormal, NaN or "
        "infinite operand or result are counted apart. The verdict goes by each input's allowance."
    )
    head = ["Function", "Inputs", "Largest", "For the input", "Correctly rounded", "PyTorch"]
    head += ["Inexact, counted apart", "Within its allowance"]
    yield Table((16, 10, 8, 15, 9, 8, 18, 16), [_figures(name, s) for name, _, s in swept], head)
    yield Heading("Error against input", starts_page=True)
    yield Paragraph(
        "Each step is the largest error in ULPs over a range of the first operand. The thick grey "
        "line is PyTorch, and the thin one the runner: red if its row is no pass. Both axes are "
        "logarithmic. A function without any error has no plot."
    )
    plotted = [each for each in swept if each[2].runtime.largest or each[2].pytorch.largest]
    for start in range(0, len(plotted), _PER_LINE):
        yield _line_of_plots(plotted[start : start + _PER_LINE])


def _figures(name: str, sweep: SweepResult) -> Sequence[str]:
    own = sweep.runtime
    worst = str(own.worst) if own.largest else ""
    return (
        *(name, sweep.inputs_in_words, own.largest_in_words, worst, own.share_in_words),
        *(sweep.pytorch.largest_in_words, own.apart_in_words, sweep.valid_in_words),
    )


def _line_of_plots(swept: Sequence[_Swept]) -> Plot:
    strokes: list[Stroke] = []
    labels: list[Label] = []
    for number, (name, passes, sweep) in enumerate(swept):
        frame = _Frame(number * WIDTH // _PER_LINE, sweep)
        labels += [Label(frame.x(0), 8, name, colour=INK), *frame.labels()]
        strokes += [*frame.grid(), *frame.trace(sweep.pytorch.curve, _PYTORCH, 2)]
        strokes += frame.trace(sweep.runtime.curve, GREEN if passes else RED, 0.7)
    names = " and ".join(name for name, _, _ in swept)
    return Plot(f"The error in ULPs against the input, for {names}", _HEIGHT, strokes, labels)


class _Frame:
    def __init__(self, start: int, sweep: SweepResult) -> None:
        self._start, self._bins = start + _LEFT, len(sweep.runtime.curve)
        errors = [e for ulps in (sweep.runtime, sweep.pytorch) for e in ulps.curve if e]
        largest = max([2.0, *filter(math.isfinite, errors)])
        self._most = next((level for level in _LEVELS if level >= largest), max(_LEVELS))
        is_broken = any(error > self._most for error in errors)
        self._ceiling = _TOP + 10 * is_broken
        shown = {0.5, self._most, *[10.0] * (self._most > 10)}
        self._levels = {level: text for level, text in _LEVELS.items() if level in shown}
        self._levels |= {math.inf: "more"} if is_broken else {}
        middle = len(sweep.EDGES)
        self._marks = {middle: "0"} | {
            middle + sign * sweep.EDGES.index(size): "-" * (sign < 0) + text
            for size, text in _SIZES.items()
            for sign in (-1, 1)
        }

    def x(self, bin_number: int) -> float:
        width = WIDTH // _PER_LINE - _LEFT - _RIGHT
        return round(self._start + width * bin_number / self._bins, 1)

    def y(self, error: float) -> float:
        if error > self._most:
            return _TOP
        share = math.log(max(error, _LEAST) / _LEAST) / math.log(self._most / _LEAST)
        return round(_BASE - share * (_BASE - self._ceiling))

    def grid(self) -> Iterator[Stroke]:
        for y in map(self.y, (0.0, *self._levels)):
            yield Stroke(self.x(0), y, self.x(self._bins), y, RULE)
        yield from (Stroke(x, _TOP, x, _BASE, RULE) for x in map(self.x, self._marks))

    def labels(self) -> Iterator[Label]:
        yield from (Label(self.x(0) - 3, self.y(e) + 3, t, "end") for e, t in self._levels.items())
        yield from (Label(self.x(at), _BASE + 10, t, "middle") for at, t in self._marks.items())

    def trace(self, curve: Sequence[float | None], colour: str, width: float) -> Iterator[Stroke]:
        start, before = 0, None
        for y, run in itertools.groupby(None if e is None else self.y(e) for e in curve):
            end = start + len(list(run))
            if y is not None and before is not None:
                yield Stroke(self.x(start), before, self.x(start), y, colour, width)
            if y is not None:
                yield Stroke(self.x(start), y, self.x(end), y, colour, width)
            start, before = end, y
