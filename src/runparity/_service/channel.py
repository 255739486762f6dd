"""Messages between the host and a worker: JSON, then raw bytes. Nothing is pickled."""

import json
import socket
import struct
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

_LENGTH = struct.Struct("!Q")
_MAX_DESCRIPTORS = 2
_JOINED_BYTES = 2**20

Message = dict[str, Any]


class Received(NamedTuple):
    message: Message
    blobs: list[bytearray]
    descriptors: list[int]


class Channel:
    """`wait(writing)` is called whenever a non-blocking socket is not ready."""

    def __init__(self, sock: socket.socket, wait: Callable[[bool], None] = lambda _: None) -> None:
        self.socket = sock
        self._wait = wait

    def send(
        self, message: Message, blobs: Sequence[memoryview] = (), descriptors: Sequence[int] = ()
    ) -> None:
        header = json.dumps([message, [blob.nbytes for blob in blobs]]).encode()
        head = _LENGTH.pack(len(header)) + header
        if descriptors:
            head = head[socket.send_fds(self.socket, [head], descriptors) :]
        parts = [memoryview(head), *blobs]
        # Each write wakes the other side.
        if sum(part.nbytes for part in parts) <= _JOINED_BYTES:
            parts = [memoryview(b"".join(parts))]
        for rest in parts:
            while rest.nbytes:
                try:
                    rest = rest[self.socket.send(rest) :]
                except BlockingIOError:
                    self._wait(True)

    def receive(self) -> Received:
        while True:
            try:
                start, descriptors, _, _ = socket.recv_fds(
                    self.socket, _LENGTH.size, _MAX_DESCRIPTORS
                )
                break
            except BlockingIOError:
                self._wait(False)
        (length,) = _LENGTH.unpack(start + self._read(_LENGTH.size - len(start)))
        message, sizes = json.loads(self._read(length))
        return Received(message, [self._read(size) for size in sizes], descriptors)

    def _read(self, size: int) -> bytearray:
        data = bytearray(size)
        rest = memoryview(data)
        while rest.nbytes:
            try:
                count = self.socket.recv_into(rest)
            except BlockingIOError:
                self._wait(False)
                continue
            if not count:
                raise EOFError
            rest = rest[count:]
        return data
