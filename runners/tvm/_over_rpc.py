"""Executes on a TVM RPC server, with the runtime that the server has."""

import contextlib
import math
import queue
import re
import threading
import time
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

from tvm import rpc

from runparity import CannotExecute, UsageError

from ..devices import PROBE, Device, Facts, died_of, with_gpu
from ._helper import RAISED, SUCCEEDED, Target, build_helper

_HELPER = "runparity-helper.so"
_BY_SIGNAL = 128
_CONNECT_SECONDS = 60.0
# A server has one session at a time, so other runners and workers need their turn.
_IDLE_SECONDS = 5.0
_TURN_SECONDS = 20.0
_GRACE_SECONDS = 2


class _Session:
    """A connection with the helper loaded. The server removes its files when it closes."""

    def __init__(self, connection: Any, helper: bytes) -> None:
        self.connection = connection
        self.started = time.monotonic()
        self._library = ""
        connection.upload(bytearray(helper), _HELPER)
        self._helper = connection.load_module(_HELPER)

    def ask(self, function: str, request: bytes, *arguments: int) -> tuple[int, bytes]:
        self.connection.upload(bytearray(request), "request")
        status = self._helper[function](*arguments)
        has_reply = status in (SUCCEEDED, RAISED)
        return status, bytes(self.connection.download("reply")) if has_reply else b""

    def send(self, library: Path) -> None:
        if library.name != self._library:
            if self._library:
                self.connection.remove(self._library)
            self.connection.upload(str(library))
            self._library = library.name

    def close(self) -> None:
        with contextlib.suppress(Exception):
            self.connection.get_function("CloseRPCConnection")()


class OverRpc:
    def __init__(self, device: Device, target: Target) -> None:
        self._device, self._target = device, target
        self._session: _Session | None = None
        self._lock = threading.RLock()
        self._idle: threading.Timer | None = None

    @cached_property
    def hardware(self) -> dict[str, Any]:
        target = self._target
        with self._turn(_CONNECT_SECONDS) as session:
            status, printed = session.ask("probe", PROBE.read_bytes())
            if status != SUCCEEDED:
                raise CannotExecute(f"device {self._device.name} has no shell to describe it with.")
            facts = Facts(printed.decode(errors="replace"))
            record = {**facts.record(self._device, target.machine), "runtime": "the server's own"}
            if target.kind == "cpu":
                return record
            gpu = session.connection.device(target.kind, target.ordinal)
            if not gpu.exist:
                raise CannotExecute(f"device {self._device.name} has no {target.kind} for TVM.")
            return with_gpu(record, str(gpu.device_name), f"{target.kind} {gpu.driver_version}")

    def execute(self, library: Path, request: bytes, deadline: float) -> tuple[int, bytes]:
        left = deadline - time.monotonic()
        seconds = max(math.ceil(left), 0) + _GRACE_SECONDS if math.isfinite(left) else 0
        with self._turn(min(left / 2, _CONNECT_SECONDS)) as session:
            session.send(library)
            status, reply = session.ask("execute", request, seconds)
        if status in (SUCCEEDED, RAISED):
            return status, reply
        self.close()
        if status > _BY_SIGNAL:
            raise died_of(status - _BY_SIGNAL, "the RPC session")
        raise self._device.lost("the server could not read the inputs or write the outputs")

    def name_of(self, library: Path) -> str:
        return library.name

    def close(self) -> None:
        with self._lock:
            session, self._session = self._session, None
            if session:
                session.close()

    @contextlib.contextmanager
    def _turn(self, patience: float) -> Iterator[_Session]:
        """The helper reports what TVM raises and how a kernel dies. All else is the transport's."""
        with self._lock:
            if self._idle:
                self._idle.cancel()
            if self._session and time.monotonic() > self._session.started + _TURN_SECONDS:
                self.close()
            self._session = self._session or self._open(patience)
            try:
                yield self._session
            except CannotExecute:
                raise
            except Exception as error:
                self.close()
                raise self._device.lost(_words(error)) from None
            finally:
                self._idle = threading.Timer(_IDLE_SECONDS, self.close)
                self._idle.daemon = True
                self._idle.start()

    @cached_property
    def _helper(self) -> bytes:
        # It is never unloaded, since its signal handlers outlast the session.
        flags = ["-DSERVED", "-shared", "-fPIC", "-Wl,-z,nodelete"]
        return build_helper(self._target.compiler, flags)

    def _open(self, patience: float) -> _Session:
        device, helper = self._device, self._helper
        try:
            return _Session(self._connect(patience), helper)
        except Exception as error:
            words = _words(error)
        if "key" in words.lower():
            raise UsageError(f"device {device.name}: the server has another key. Correct `key`.")
        if "Failed to load dynamic shared library" in words:
            raise CannotExecute(
                f"device {device.name} does not load a library for {self._target.machine}. Set the "
                "options `target` and `linker` for the server's architecture and C library."
            )
        raise device.unreachable(words)

    def _connect(self, patience: float) -> Any:
        """TVM waits without end for a server that is busy or silent."""
        device, outcome = self._device, queue.SimpleQueue[Any]()

        def connect() -> None:
            try:
                outcome.put(rpc.connect(device.rpc, device.port, key=device.key))
            except Exception as error:
                outcome.put(error)

        threading.Thread(target=connect, daemon=True).start()
        try:
            connection = outcome.get(timeout=max(patience, 1))
        except queue.Empty:
            raise TimeoutError("the server does not answer, or serves another session") from None
        if isinstance(connection, Exception):
            raise connection
        return connection


def _words(error: Exception) -> str:
    said = " ".join(str(error).split())
    if re.search(r"Channel closes|Socket|kShutdown|kReturn", said):
        return "the connection closed"
    return re.sub(r"^Check failed: .*? is false: ", "", said)[-300:]
