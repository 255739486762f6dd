"""Setting text in Helvetica, which every PDF viewer has, so that no font file enters the bytes."""

import unicodedata

ENCODING = "cp1252"

# The advance widths of ASCII from the space on, in thousandths of the size.
_REGULAR = """
278 278 355 556 556 889 667 191 333 333 389 584 278 333 278 278 556 556 556 556 556 556 556 556
556 556 278 278 584 584 584 556 1015 667 667 722 722 667 611 778 722 278 500 667 556 833 722 778
667 778 722 667 611 722 667 944 667 667 611 278 278 278 469 556 333 556 556 500 556 556 278 556
556 222 222 500 222 833 556 556 556 556 333 500 278 556 500 722 500 500 500 334 260 334 584
"""
_WIDTHS = {chr(code): int(width) for code, width in enumerate(_REGULAR.split(), ord(" "))}
_WIDEST = 1000
_BREAKS = " /_-,"


def encodable(text: str) -> str:
    """Characters that the font lacks are spelled as escapes, so that none is lost."""
    composed = unicodedata.normalize("NFC", text)
    return composed.encode(ENCODING, "backslashreplace").decode(ENCODING)


def width(text: str, size: float) -> float:
    """An accented letter is about as wide as the plain one."""
    plain = (unicodedata.normalize("NFD", character)[0] for character in text)
    return sum(_WIDTHS.get(character, _WIDEST) for character in plain) * size / 1000


def wrapped(text: str, size: float, room: float) -> list[str]:
    """Breaks at a space if it can, else within a path or a name, else anywhere."""
    lines, line, used = [], "", 0.0
    for character in encodable(text):
        used += width(character, size)
        if used > room and line and character != " ":
            cut = line.rfind(" ") + 1 or max(map(line.rfind, _BREAKS)) + 1 or len(line)
            lines.append(line[:cut].rstrip())
            line = line[cut:]
            used = width(line + character, size)
        line += character
    return [*lines, line]
