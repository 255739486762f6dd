"""Lays blocks out on A4 pages. Nothing is compressed, since zlib's output varies by build."""

import io
import itertools
from collections.abc import Sequence

import pydyf  # type: ignore[import-untyped]

from ._blocks import (
    INK,
    QUIET,
    RULE,
    WIDTH,
    Banner,
    Block,
    Heading,
    Paragraph,
    Plot,
    Stroke,
    Table,
)
from ._type import ENCODING, encodable, width, wrapped

_PAGE_WIDTH, _PAGE_HEIGHT = 595, 842
_LEFT, _TOP, _BOTTOM = 48, 48, 786
_FONTS = {"regular": "Helvetica", "bold": "Helvetica-Bold"}
_BODY, _SMALL, _LEADING = 9, 8, 11
_PADDING, _GUTTER = 3, 7
# A heading needs this much of its section below it, and a short table row stays in one piece.
_KEEP_TOGETHER = 70
_WHITE = "#ffffff"


def render(title: str, blocks: Sequence[Block]) -> bytes:
    pages = _Pages()
    for block in blocks:
        pages.add(block)
    document = pydyf.PDF()
    document.info["Title"] = pydyf.String(title)
    fonts = pydyf.Dictionary({name: _font(face) for name, face in _FONTS.items()})
    for number, stream in enumerate(pages.streams, 1):
        pages.stream = stream
        pages.stroke(Stroke(0, _BOTTOM + 14, WIDTH, _BOTTOM + 14, RULE))
        pages.text(0, _BOTTOM + 26, title, 7, QUIET)
        pages.text(WIDTH, _BOTTOM + 26, f"{number} / {len(pages.streams)}", 7, QUIET, anchor="end")
        document.add_object(stream)
        page = {
            "Type": "/Page",
            "Parent": document.pages.reference,
            "MediaBox": pydyf.Array([0, 0, _PAGE_WIDTH, _PAGE_HEIGHT]),
            "Contents": stream.reference,
            "Resources": pydyf.Dictionary({"Font": fonts}),
        }
        document.add_page(pydyf.Dictionary(page))
    output = io.BytesIO()
    document.write(output, version="1.7", identifier=False, compress=False)
    return output.getvalue()


class _Pages:
    """x starts at the left margin, and y grows downwards from the top of the page."""

    def __init__(self) -> None:
        self.streams: list[pydyf.Stream] = []
        self._turn()

    def add(self, block: Block) -> None:
        match block:
            case Heading():
                self._heading(block)
            case Paragraph():
                self._row([block.text], [WIDTH], [INK], _BODY)
                self.y += 4
            case Banner():
                self._banner(block)
            case Table():
                self._table(block)
            case Plot():
                self._plot(block)

    def text(
        self,
        x: float,
        y: float,
        text: str,
        size: float,
        colour: str,
        font: str = "regular",
        anchor: str = "start",
    ) -> None:
        text = encodable(text)
        x -= width(text, size) * {"start": 0, "middle": 0.5, "end": 1}[anchor]
        self.stream.set_color_rgb(*_rgb(colour))
        self.stream.begin_text()
        self.stream.set_font_size(font, size)
        self.stream.move_text_to(*_point(x, y))
        self.stream.show_text_string(text.encode(ENCODING))
        self.stream.end_text()

    def stroke(self, stroke: Stroke, down: float = 0) -> None:
        self.stream.set_color_rgb(*_rgb(stroke.colour), stroke=True)
        self.stream.set_line_width(stroke.width)
        self.stream.set_line_cap(int(stroke.is_dot))
        self.stream.move_to(*_point(stroke.x1, stroke.y1 + down))
        # Some viewers draw nothing for a line of no length.
        self.stream.line_to(*_point(stroke.x2 + 0.01 * stroke.is_dot, stroke.y2 + down))
        self.stream.stroke()

    def _turn(self) -> None:
        self.stream, self.y = pydyf.Stream(), float(_TOP)
        self.streams.append(self.stream)

    def _make_room(self, height: float) -> None:
        if self.y + height > _BOTTOM and self.y > _TOP:
            self._turn()

    def _heading(self, heading: Heading) -> None:
        self._make_room(_PAGE_HEIGHT if heading.starts_page else _KEEP_TOGETHER + 30)
        self.y += 24 if self.y > _TOP else 12
        self.text(0, self.y, heading.text, 13, INK, "bold")
        self.y += 7

    def _banner(self, banner: Banner) -> None:
        self.text(0, self.y + 12, banner.kicker, 15, INK, "bold")
        self.y += 26
        lines = [line for text in banner.lines for line in wrapped(text, 11, WIDTH - 36)]
        height = 58 + 16 * len(lines)
        self.stroke(Stroke(0, height / 2, WIDTH, height / 2, banner.colour, height), self.y)
        self.text(18, self.y + 37, banner.headline, 24, _WHITE, "bold")
        for number, line in enumerate(lines):
            self.text(18, self.y + 58 + 16 * number, line, 11, _WHITE)
        self.y += height + 12

    def _table(self, table: Table) -> None:
        rooms = [WIDTH * share / 100 for share in table.shares]
        colours = [INK if table.head else QUIET, *[INK] * len(rooms[1:])]
        size, headed = _SMALL if table.head else _BODY, None
        for row in table.rows:
            lines = max(len(wrapped(t, size, r - _GUTTER)) for t, r in zip(row, rooms, strict=True))
            self._make_room(
                min(lines * _LEADING + 2 * _PADDING, _KEEP_TOGETHER) + 30 * (not headed)
            )
            if table.head and headed is not self.stream:
                self._row(table.head, rooms, [QUIET] * len(rooms), size)
            headed = self.stream
            if row[0]:
                self.stroke(Stroke(0, self.y, WIDTH, self.y, RULE))
            self._row(row, rooms, colours, size)
        self.y += 4

    def _row(
        self, texts: Sequence[str], rooms: Sequence[float], colours: Sequence[str], size: float
    ) -> None:
        columns = [wrapped(t, size, room - _GUTTER) for t, room in zip(texts, rooms, strict=True)]
        starts = [0.0, *itertools.accumulate(rooms)]
        self.y += _PADDING
        for parts in itertools.zip_longest(*columns):
            self._make_room(_LEADING)
            for x, part, colour in zip(starts, parts, colours, strict=False):
                if part:
                    self.text(x, self.y + 8.5, part, size, colour)
            self.y += _LEADING
        self.y += _PADDING

    def _plot(self, plot: Plot) -> None:
        self._make_room(plot.height)
        for stroke in plot.strokes:
            self.stroke(stroke, self.y)
        for x, y, text, anchor, colour in plot.labels:
            self.text(x, self.y + y, text, _SMALL, colour, anchor=anchor)
        self.y += plot.height + 4


def _font(face: str) -> pydyf.Dictionary:
    return pydyf.Dictionary(
        {
            "Type": "/Font",
            "Subtype": "/Type1",
            "BaseFont": f"/{face}",
            "Encoding": "/WinAnsiEncoding",
        }
    )


def _point(x: float, y: float) -> tuple[float, float]:
    return round(_LEFT + x, 2), round(_PAGE_HEIGHT - y, 2)


def _rgb(colour: str) -> list[float]:
    return [round(value / 255, 3) for value in bytes.fromhex(colour[1:])]
