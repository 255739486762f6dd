"""Walks protobuf's wire format. Damage raises ValueError or IndexError."""

from collections.abc import Iterator

_VARINT, _FIXED_64, _SIZED, _FIXED_32 = 0, 1, 2, 5


def within(message: memoryview, first: int, *rest: int) -> Iterator[memoryview]:
    """The strings or messages at the end of a path of field numbers."""
    for number, value in _fields(message):
        if number == first and isinstance(value, memoryview):
            yield from within(value, *rest) if rest else [value]


def texts(message: memoryview, *path: int) -> list[str]:
    return [str(value, "utf-8") for value in within(message, *path)]


def first_text(message: memoryview, *path: int) -> str:
    return "".join(texts(message, *path)[:1])


def number(message: memoryview, *path: int) -> int:
    """0 if it is absent."""
    for inner in within(message, *path[:-1]) if path[1:] else [message]:
        for field, value in _fields(inner):
            if field == path[-1] and isinstance(value, int):
                return value
    return 0


def count(message: memoryview, field: int) -> int:
    return sum(each == field for each, _ in _fields(message))


def _fields(message: memoryview) -> Iterator[tuple[int, memoryview | int]]:
    """Without the floats."""
    at = 0
    while at < len(message):
        key, at = _varint(message, at)
        if key < 8 or key & 7 not in (_VARINT, _FIXED_64, _SIZED, _FIXED_32):
            raise ValueError("not a protobuf")
        if key & 7 == _VARINT:
            value, at = _varint(message, at)
            yield key >> 3, value
        elif key & 7 == _SIZED:
            size, at = _varint(message, at)
            if at + size > len(message):
                raise ValueError("cut off")
            yield key >> 3, message[at : at + size]
            at += size
        else:
            at += 8 if key & 7 == _FIXED_64 else 4
    if at > len(message):
        raise ValueError("cut off")


def _varint(data: memoryview, at: int) -> tuple[int, int]:
    value = 0
    for shift in range(0, 70, 7):
        byte, at = data[at], at + 1
        value |= (byte & 0x7F) << shift
        if byte < 0x80:
            return value, at
    raise ValueError("not a varint")
