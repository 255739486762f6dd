"""The host's end of a worker process."""

from __future__ import annotations

import contextlib
import json
import os
import selectors
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import psutil

from runparity._base.errors import UsageError
from runparity._base.plugins import registered
from runparity._service import boot
from runparity._service.channel import Channel, Received
from runparity._service.failures import describe_exit
from runparity._workers.attempt import Attempt, Death, Failure, over_memory_cap

STARTUP_SECONDS = 600
_WATCH_SECONDS = 0.2
# Finding a worker's children reads every process of the machine.
_CENSUS_SECONDS = 3
_HOUSEKEEPING_SECONDS = 60
_GRACE_SECONDS = 10
_PIPE_CHUNK = 2**16
_LAST_CHUNKS = 32
# One worker computes at a time for each pytest process, and a thread pool breaks forking.
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")


class Worker:
    """Start one with `launch`, and more from it with `branch`."""

    def __init__(
        self, pid: int, sock: socket.socket, log: int, scratch: str, reap: Callable[[], int]
    ) -> None:
        self.pid = pid
        self.alive = True
        self.memory_limit: int | None = None
        self._process = psutil.Process(pid)
        self._log, self._scratch, self._reap = log, scratch, reap
        sock.setblocking(False)
        os.set_blocking(log, False)
        self._channel = Channel(sock, self._wait)
        self._attempt = Attempt(_HOUSEKEEPING_SECONDS)
        self._next_watch = self._next_census = 0.0
        self._family: list[psutil.Process] = []
        self._replies_due = 0

    @classmethod
    def launch(cls, python: str | None, path: Sequence[str]) -> Worker:
        """Start a root. It runs no toolchain, so it is always free to clean up after the host."""
        python = python or sys.executable
        ours, theirs = socket.socketpair()
        log, log_writer = os.pipe()
        scratch = tempfile.mkdtemp(prefix="runparity-")
        launch = {"channel": theirs.fileno(), "scratch": scratch, "packages": _host_packages()}
        environment = {**os.environ, **_ONE_THREAD, "PYTHONUNBUFFERED": "1"}
        if search_path := [*path, *filter(None, [os.environ.get("PYTHONPATH")])]:
            environment["PYTHONPATH"] = os.pathsep.join(search_path)
        try:
            process = subprocess.Popen(
                [python, "-P", boot.__file__, json.dumps(launch)],
                stdin=subprocess.DEVNULL,
                stdout=log_writer,
                stderr=log_writer,
                pass_fds=[theirs.fileno()],
                env=environment,
                process_group=0,
            )
        except OSError as error:
            ours.close()
            os.close(log)
            os.rmdir(scratch)
            raise UsageError(f"cannot start {python}: {error.strerror}. Check the path.") from None
        finally:
            theirs.close()
            os.close(log_writer)
        return cls(process.pid, ours, log, scratch, lambda: _wait_for_root(process))

    def branch(self) -> Worker:
        """Start a worker that, where processes fork, has all that this one has imported."""
        ours, theirs = socket.socketpair()
        log, log_writer = os.pipe()
        scratch = tempfile.mkdtemp(prefix="", dir=self._scratch)
        attempt = Attempt(STARTUP_SECONDS if self._replies_due else _HOUSEKEEPING_SECONDS)
        try:
            descriptors = [theirs.fileno(), log_writer]
            pid = self.ask(attempt, "branch", (), descriptors, scratch=scratch).message["pid"]
        except Failure as failure:
            ours.close()
            os.close(log)
            said = str(attempt.log).strip().rpartition("\n")[2]
            raise Failure("incomplete", f"no worker could start: {said or failure}") from None
        finally:
            theirs.close()
            os.close(log_writer)
        return Worker(pid, ours, log, scratch, lambda: self._reap_branch(pid))

    def begin(self, do: str, **arguments: Any) -> None:
        """Send a request, and leave its reply for the next `ask`."""
        self._channel.send({"do": do, **arguments})
        self._replies_due += 1

    def ask(
        self,
        attempt: Attempt,
        do: str,
        blobs: Sequence[memoryview] = (),
        descriptors: Sequence[int] = (),
        **arguments: Any,
    ) -> Received:
        """Return the reply, or raise a Failure. What the worker prints goes to the log."""
        if not self.alive:
            raise Failure("incomplete", "the worker is gone.")
        self._attempt = attempt
        self._next_watch = time.monotonic() + _WATCH_SECONDS
        self._next_census, self._family = time.monotonic() + _CENSUS_SECONDS, []
        try:
            while self._replies_due:
                self._replies_due -= 1
                if failure := self._channel.receive().message.get("failure"):
                    raise Failure(**failure)
            self._channel.send({"do": do, **arguments}, blobs, descriptors)
            reply = self._channel.receive()
        except (EOFError, ConnectionError):
            status = self.kill()
            if status is None:
                raise Failure("incomplete", "the worker's parent was ended from outside.") from None
            raise Death("crash", f"the worker {describe_exit(status)}.") from None
        except BaseException:
            self.kill()
            raise
        self._drain(_LAST_CHUNKS)
        if failure := reply.message.get("failure"):
            raise Failure(**failure)
        return reply

    def make_folder(self) -> Path:
        """A folder that goes when this worker does, even if the host is killed."""
        return Path(tempfile.mkdtemp(dir=self._scratch))

    def memory(self) -> int:
        """Resident bytes, without those of its children."""
        try:
            return self._process.memory_info().rss
        except psutil.Error:
            return 0

    def retire(self) -> None:
        """Let the runner release what it holds, then end the worker."""
        with contextlib.suppress(Failure):
            self.ask(Attempt(_GRACE_SECONDS), "close")
        self.kill()

    def kill(self) -> int | None:
        """End the worker and its descendants. Returns its exit status, if that is known."""
        if not self.alive:
            return None
        self.alive = False
        self._channel.socket.close()
        try:
            return self._reap()
        except Failure:
            return None
        finally:
            self._drain(_LAST_CHUNKS)
            os.close(self._log)
            shutil.rmtree(self._scratch, ignore_errors=True)

    def abandon(self) -> None:
        """Leave the worker to a forked child, which holds it too."""
        if self.alive:
            self.alive = False
            self._channel.socket.close()
            os.close(self._log)

    def wait(self) -> None:
        """For an abandoned root, which ends when the child does."""
        self._reap()

    def _reap_branch(self, pid: int) -> int:
        try:
            return int(self.ask(Attempt(_HOUSEKEEPING_SECONDS), "reap", pid=pid).message["status"])
        except Failure as failure:
            raise Failure("incomplete", failure.message) from None

    def _wait(self, writing: bool) -> None:
        with selectors.PollSelector() as selector:
            event = selectors.EVENT_WRITE if writing else selectors.EVENT_READ
            selector.register(self._channel.socket, event)
            selector.register(self._log, selectors.EVENT_READ)
            ready = [key.fileobj for key, _ in selector.select(_WATCH_SECONDS)]
        self._drain(1)
        if self._channel.socket in ready:
            return
        self._attempt.check_clock()
        if time.monotonic() >= self._next_watch:
            self._next_watch = time.monotonic() + _WATCH_SECONDS
            self._watch()

    def _watch(self) -> None:
        try:
            # A child of the worker can hold the socket open after the worker has died.
            if self._process.status() == psutil.STATUS_ZOMBIE:
                raise EOFError
            if self.memory_limit and time.monotonic() >= self._next_census:
                self._next_census = time.monotonic() + _CENSUS_SECONDS
                self._family = self._process.children(recursive=True)
        except psutil.NoSuchProcess:
            raise EOFError from None
        used = self.memory()
        for child in self._family:
            with contextlib.suppress(psutil.Error):
                # A child that has forked and not yet run its program only shares the worker's.
                used += child.memory_info().rss * (child.cmdline() != self._process.cmdline())
        if self.memory_limit and used > self.memory_limit:
            raise Death("timeout", over_memory_cap(self.memory_limit))

    def _drain(self, chunks: int) -> None:
        with contextlib.suppress(BlockingIOError):
            for _ in range(chunks):
                if not (data := os.read(self._log, _PIPE_CHUNK)):
                    return
                self._attempt.log.write(data)


def _wait_for_root(process: subprocess.Popen[bytes]) -> int:
    try:
        return process.wait(_GRACE_SECONDS)
    except subprocess.TimeoutExpired:
        process.kill()
        return process.wait()


def _host_packages() -> dict[str, str]:
    """Where runparity's parts lie. In a checkout the plug-in folders are outside the package."""
    points = [*registered("runners").values(), *registered("suites").values()]
    parts = {".".join(point.module.split(".")[:2]) for point in points}
    names = {"runparity", *(name for name in parts if name.startswith("runparity."))}
    return {name: spec.origin for name in names if (spec := find_spec(name)) and spec.origin}
