"""Reads the tables of a FlatBuffer by their fields' places. Damage raises struct.error."""

from __future__ import annotations

import struct


class Table:
    def __init__(self, data: memoryview, at: int = 0) -> None:
        """`at` is the place of the offset that leads to it. A buffer starts with its root's."""
        self._data = data
        self._at = at + self._read("I", at)
        self._fields = self._at - self._read("i", self._at)

    def number(self, field: int, form: str = "I") -> int:
        """`form` is a letter of `struct`. A field that is left out is 0."""
        at = self._place(field)
        return self._read(form, at) if at else 0

    def table(self, field: int) -> Table | None:
        at = self._place(field)
        return Table(self._data, at) if at else None

    def tables(self, field: int) -> list[Table]:
        start, count = self._vector(field, 4)
        return [Table(self._data, start + 4 * place) for place in range(count)]

    def numbers(self, field: int, form: str = "i") -> tuple[int, ...]:
        start, count = self._vector(field, struct.calcsize(form))
        return struct.unpack_from(f"<{count}{form}", self._data, start)

    def raw(self, field: int) -> memoryview:
        start, count = self._vector(field, 1)
        return self._data[start : start + count]

    def text(self, field: int) -> str:
        return str(self.raw(field), "utf-8")

    def _place(self, field: int) -> int:
        slot = 4 + 2 * field
        offset = self._read("H", self._fields + slot) if slot < self._read("H", self._fields) else 0
        return offset and self._at + offset

    def _vector(self, field: int, width: int) -> tuple[int, int]:
        if not (at := self._place(field)):
            return 0, 0
        at += self._read("I", at)
        count = self._read("I", at)
        if at + 4 + count * width > len(self._data):
            raise struct.error("a vector is cut off")
        return at + 4, count

    def _read(self, form: str, at: int) -> int:
        if at < 0:
            raise struct.error("an offset leads out of the buffer")
        return int(struct.unpack_from(f"<{form}", self._data, at)[0])
