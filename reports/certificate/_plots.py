"""Coverage and accuracy by family, as strokes and labels."""

import math
from collections.abc import Iterator, Mapping, Sequence

from .._text import one_line
from ._blocks import AMBER, GREEN, INK, RED, RULE, SLATE, WIDTH, Label, Plot, Stroke

# As many as fit on a page.
_FAMILIES_PER_PLOT = 24
_LEFT, _LINE, _MAX_LABEL = 125, 17, 26
_STATES = {"pass": GREEN, "waived": AMBER, "failed": RED, "inconclusive": SLATE}

_DECADES = range(-3, 4)
_DECADE = 47
_EXACT_X = _LEFT + 12
_LIMIT_X = _EXACT_X + 34 - _DECADES[0] * _DECADE
_BEYOND_X = _LIMIT_X + _DECADES[-1] * _DECADE + 34


def coverage(families: Mapping[str, Sequence[str]]) -> Iterator[Plot]:
    """A bar for each family, from the states of its rows."""
    scale = (WIDTH - _LEFT - 70) / max(map(len, families.values()))
    legend = dict(_STATES)
    if not any("inconclusive" in states for states in families.values()):
        del legend["inconclusive"]
    for part in _parts(families):
        strokes, labels = [], _names(part)
        for line, name in enumerate(part):
            states, x, y = families[name], float(_LEFT), _middle(line)
            for state, colour in _STATES.items():
                if length := states.count(state) * scale:
                    strokes.append(Stroke(x, y, x := round(x + length, 1), y, colour, 10))
            labels.append(Label(x + 6, y + 3, f"{states.count('pass')} of {len(states)} pass"))
        y = _middle(len(part))
        for index, (state, colour) in enumerate(legend.items()):
            x = _LEFT + 60 * index
            strokes.append(Stroke(x, y, x + 8, y, colour, 8))
            labels.append(Label(x + 12, y + 3, state))
        yield Plot("Rows that pass, are waived and fail, by family", y + 12, strokes, labels)


def accuracy(families: Mapping[str, Sequence[float]]) -> Iterator[Plot]:
    """A mark for each vector, from the share of its allowance that it used."""
    ticks = {_LIMIT_X + power * _DECADE: f"{10.0**power:g}" for power in _DECADES}
    ticks |= {_EXACT_X: "exact", _LIMIT_X: "1 = limit", _BEYOND_X: "more"}
    for part in _parts(families):
        bottom = _LINE * len(part)
        strokes = [Stroke(x, 0, x, bottom, RULE) for x in ticks]
        strokes += [Stroke(_LEFT, y, WIDTH, y, RULE) for y in range(0, bottom + 1, _LINE)]
        strokes.append(Stroke(_LIMIT_X, 0, _LIMIT_X, bottom, INK, 1))
        labels = [*_names(part), *(Label(x, bottom + 11, t, "middle") for x, t in ticks.items())]
        for line, name in enumerate(part):
            # Marks are spread over five heights, so that fewer hide each other.
            heights = (_middle(line) + 0.5 + 2.5 * (n % 5 - 2) for n in range(len(families[name])))
            marks = (_mark(*pair) for pair in zip(families[name], heights, strict=True))
            strokes += dict.fromkeys(stroke for mark in marks for stroke in mark)
        yield Plot("The allowance that each vector used, by family", bottom + 20, strokes, labels)


def _mark(used: float, y: float) -> list[Stroke]:
    if not used < 10 ** _DECADES[-1]:
        x = float(_BEYOND_X)
    elif used <= 0:
        x = _EXACT_X
    else:
        x = round(_LIMIT_X + max(math.log10(used), _DECADES[0]) * _DECADE)
    if used <= 1:
        return [Stroke(x, y, x, y, GREEN, 2.8)]
    return [Stroke(x - 2, y - d, x + 2, y + d, RED, 0.9) for d in (2, -2)]


def _parts(families: Mapping[str, object]) -> Iterator[list[str]]:
    for start in range(0, len(families), _FAMILIES_PER_PLOT):
        yield list(families)[start : start + _FAMILIES_PER_PLOT]


def _names(names: Sequence[str]) -> list[Label]:
    return [
        Label(_LEFT - 8, _middle(line) + 3, one_line(name, _MAX_LABEL), "end", INK)
        for line, name in enumerate(names)
    ]


def _middle(line: int) -> int:
    return line * _LINE + _LINE // 2
