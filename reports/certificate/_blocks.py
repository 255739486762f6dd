"""The parts that a certificate's pages are made of. Lengths are in points."""

from collections.abc import Sequence
from typing import NamedTuple

WIDTH = 500
INK, QUIET, RULE = "#1a202b", "#596373", "#d5dae1"
GREEN, AMBER, RED, SLATE = "#11705a", "#946200", "#b0182f", "#475166"


class Heading(NamedTuple):
    text: str
    starts_page: bool = False


class Paragraph(NamedTuple):
    text: str


class Banner(NamedTuple):
    kicker: str
    headline: str
    lines: Sequence[str]
    colour: str


class Table(NamedTuple):
    """`shares` of the width are in per cent. Without a `head`, the first column holds labels."""

    shares: Sequence[int]
    rows: Sequence[Sequence[str]]
    head: Sequence[str] = ()


class Stroke(NamedTuple):
    """One of no length is a dot. y grows downwards."""

    x1: float
    y1: float
    x2: float
    y2: float
    colour: str
    width: float = 0.5

    @property
    def is_dot(self) -> bool:
        return (self.x1, self.y1) == (self.x2, self.y2)


class Label(NamedTuple):
    x: float
    y: float
    text: str
    anchor: str = "start"
    colour: str = QUIET


class Plot(NamedTuple):
    description: str
    height: int
    strokes: Sequence[Stroke]
    labels: Sequence[Label]


Block = Heading | Paragraph | Banner | Table | Plot
