"""Hands blocks to ReportLab, which lays them out on A4 pages."""

import hashlib
import html
import io
import itertools
import re
import unicodedata
from collections.abc import Iterator, Sequence

from reportlab import platypus
from reportlab.graphics import shapes
from reportlab.lib.colors import HexColor
from reportlab.lib.pagesizes import A4
from reportlab.lib.styles import ParagraphStyle
from reportlab.pdfgen.canvas import Canvas

from ._blocks import INK, QUIET, RULE, WIDTH, Banner, Block, Heading, Paragraph, Plot, Table

_LEFT, _BOTTOM, _HEIGHT = 48, 56, 738
# Every viewer has these, so no font file enters the bytes.
_REGULAR, _BOLD = "Helvetica", "Helvetica-Bold"
_ALL = (0, 0), (-1, -1)


def render(title: str, issued: str, blocks: Sequence[Block]) -> bytes:
    """What precedes the first page break is shrunk, if need be, to fit page one."""
    first = list(itertools.takewhile(lambda b: not (type(b) is Heading and b.starts_page), blocks))
    story = [platypus.KeepInFrame(WIDTH, _HEIGHT, [*_flowables(first)], mode="shrink")]
    story += _flowables(blocks[len(first) :])
    output = io.BytesIO()
    frame = platypus.Frame(_LEFT, _BOTTOM, WIDTH, _HEIGHT, 0, 0, 0, 0)
    page = platypus.PageTemplate(frames=frame, onPage=_footer)
    # Nothing is compressed, since zlib's output varies by build.
    document = platypus.BaseDocTemplate(
        output, pagesize=A4, pageTemplates=page, title=title, pageCompression=0, invariant=1
    )
    document.author, document.subject, document.creator = "", "", "runparity"
    document.build(story, canvasmaker=lambda *given, **named: _Canvas(issued, *given, **named))
    return output.getvalue()


class _Canvas(Canvas):  # type: ignore[misc]
    def __init__(self, issued: str, *given: object, **named: object) -> None:
        super().__init__(*given, **named)
        # Even when invariant, ReportLab takes the date and the file's ID from SOURCE_DATE_EPOCH.
        self.setDateFormatter(lambda *_: f"D:{re.sub('[^0-9]', '', issued)}00Z")
        self._doc.signature = hashlib.sha256(issued.encode())

    def save(self) -> None:
        """Only now is it known how many pages there are."""
        for number in range(1, count := self.getPageNumber()):
            self.beginForm(f"number{number}")
            self.setFont(_REGULAR, 7)
            self.setFillColor(QUIET)
            self.drawRightString(_LEFT + WIDTH, _BOTTOM - 24, f"{number} / {count - 1}")
            self.endForm()
        super().save()


class _Grid(platypus.Table):  # type: ignore[misc]
    def split(self, width: float, height: float) -> list[platypus.Flowable]:
        """Without a page break, the rest could repeat the headings on the same page."""
        parts = super().split(width, height)
        return [parts[0], platypus.PageBreak(), *parts[1:]] if parts[1:] else [*parts]


def _footer(canvas: Canvas, document: platypus.BaseDocTemplate) -> None:
    table = _grid([[_text(document.title, 7, QUIET), ""]], (90, 10), _rule(0))
    table.drawOn(canvas, _LEFT, _BOTTOM - 14 - table.wrapOn(canvas, WIDTH, _BOTTOM)[1])
    canvas.doForm(f"number{document.page}")


def _flowables(blocks: Sequence[Block]) -> Iterator[platypus.Flowable]:
    for block in blocks:
        match block:
            case Heading():
                yield platypus.PageBreak() if block.starts_page else platypus.CondPageBreak(100)
                yield _text(block.text, 13, INK, _BOLD, spaceBefore=14, spaceAfter=5)
            case Paragraph():
                yield _text(block.text, 9, INK, spaceAfter=8)
            case Banner():
                yield _text(block.kicker, 15, INK, _BOLD, spaceAfter=9)
                yield from (_banner(block), platypus.Spacer(0, 12))
            case Table():
                yield _table(block)
            case Plot():
                yield _plot(block)


def _banner(banner: Banner) -> _Grid:
    lines = [_text(banner.headline, 24, "white", _BOLD, spaceAfter=5)]
    lines += [_text(line, 11, "white", spaceAfter=2) for line in banner.lines]
    padding = [(f"{side}PADDING", *_ALL, 16) for side in ("LEFT", "RIGHT", "TOP", "BOTTOM")]
    return _grid([[lines]], (100,), ("BACKGROUND", *_ALL, banner.colour), *padding)


def _table(table: Table) -> _Grid:
    size, label_colour = (8, INK) if table.head else (9, QUIET)
    head = [[_text(text, size, QUIET) for text in table.head]] if table.head else []
    rows = [
        [_text(label, size, label_colour), *(_text(text, size, INK) for text in rest)]
        for label, *rest in table.rows
    ]
    rules = [_rule(number) for number, row in enumerate(table.rows, len(head)) if row[0]]
    return _grid(head + rows, table.shares, *rules, headings=len(head))


def _grid(
    rows: Sequence[object], shares: Sequence[int], *style: object, headings: int = 0
) -> _Grid:
    style = ("VALIGN", *_ALL, "TOP"), ("LEFTPADDING", *_ALL, 0), *style
    widths = [WIDTH * share / 100 for share in shares]
    # With a larger splitInRow, a row just taller than a page could not be split at all.
    return _Grid(rows, widths, style=style, hAlign="LEFT", repeatRows=headings, splitInRow=1)


def _rule(row: int) -> tuple[object, ...]:
    return "LINEABOVE", (0, row), (-1, row), 0.5, RULE


def _plot(plot: Plot) -> shapes.Drawing:
    drawing, top = shapes.Drawing(WIDTH, plot.height + 4), plot.height + 4
    for stroke in plot.strokes:
        x1, y1, x2, y2, colour, width = stroke
        pen = {"strokeColor": HexColor(colour), "strokeWidth": width}
        # Some viewers draw nothing for a line of no length.
        x2 += 0.01 * stroke.is_dot
        drawing.add(shapes.Line(x1, top - y1, x2, top - y2, strokeLineCap=+stroke.is_dot, **pen))
    for x, y, text, anchor, colour in plot.labels:
        font = {"fontName": _REGULAR, "fontSize": 8, "fillColor": HexColor(colour)}
        drawing.add(shapes.String(x, top - y, _encodable(text), textAnchor=anchor, **font))
    return drawing


def _text(
    text: str, size: int, colour: str, font: str = _REGULAR, **spacing: int
) -> platypus.Paragraph:
    style = ParagraphStyle(
        "", fontName=font, fontSize=size, leading=size + 2, textColor=colour, **spacing
    )
    return platypus.Paragraph(html.escape(_encodable(text), quote=False), style)


def _encodable(text: str) -> str:
    """Characters that the font lacks are spelled as escapes, so that none is lost."""
    # ReportLab lets a long word with a soft hyphen run off the page.
    composed = unicodedata.normalize("NFC", text.replace("\N{SOFT HYPHEN}", ""))
    return composed.encode("cp1252", "backslashreplace").decode("cp1252")
