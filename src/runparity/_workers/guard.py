"""Runs cases' own code in a child process, so that a crash or a hang in PyTorch costs one row."""

import contextlib
import faulthandler
import math
import mmap
import multiprocessing
import os
import pickle
import signal
import time
import traceback
import warnings
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection
from typing import Generic, NamedTuple, NoReturn, TypeVar

import psutil

from runparity._api.vocabulary import Stage
from runparity._base.errors import HarnessFault
from runparity._base.progress import progress_to, report_progress
from runparity._service.failures import describe_exit
from runparity._service.family import end_with_parent, flush_output
from runparity._workers.attempt import BUDGET_SPENT, Failure, over_memory_cap

Request = TypeVar("Request")
Reply = TypeVar("Reply")

_POLL_SECONDS = 0.2
_GRACE_SECONDS = 30
_BOARD_BYTES = 2**14

# Where a guarded child shows its parent what it is doing. Messages would cost too much.
_board: mmap.mmap | None = None
# By job: why it took a child down. Later children inherit this, and do not try again.
_fatal: dict[str, Failure] = {}


class Lost(HarnessFault):
    """The child died outside any case's code, or took too much memory."""


class _Progress(NamedTuple):
    done: int
    total: int


@contextlib.contextmanager
def in_pytorch(job: str, place: str, stage: Stage, seconds: float) -> Iterator[None]:
    """Mark a step that runs the job's own code. Raises the Failure of a job that was fatal."""
    if job in _fatal:
        raise _fatal[job].with_traceback(None)
    if _board is None:
        yield
        return
    before = _read(_board)
    _write(_board, (job, place, stage, seconds, time.monotonic() + seconds))
    try:
        yield
    finally:
        _write(_board, before)


class Guard(Generic[Request, Reply]):
    """Calls a function in a forked child, which keeps its state from call to call.

    `start` runs in each child, and yields the function. When a case ends a child, the call is
    made again in a new one, where that case fails at once.
    """

    def __init__(
        self,
        start: Callable[[], contextlib.AbstractContextManager[Callable[[Request], Reply]]],
        stop_at: float = math.inf,
        after_fork: Callable[[], None] = lambda: None,
        memory_limit: int | None = None,
    ) -> None:
        self._memory_limit = memory_limit
        self._start, self._stop_at, self._after_fork = start, stop_at, after_fork
        self._child: tuple[int, Connection, mmap.mmap] | None = None

    def __call__(self, request: Request) -> Reply:
        while True:
            _, pipe, board = self._child = self._child or self._fork()
            try:
                pipe.send(request)
                is_late, error, reply = self._receive(pipe, board)
            except (EOFError, ConnectionError):
                self._bury(is_late=False)
                continue
            except BaseException:
                self._end()
                raise
            if is_late:
                self._bury(is_late=True)
            elif error is not None:
                raise error
            else:
                return reply  # type: ignore[return-value]

    def close(self) -> None:
        """Let the child release what it holds."""
        if self._child is not None:
            with contextlib.suppress(OSError):
                self._child[1].send(StopIteration)
                self._child[1].poll(_GRACE_SECONDS)
            self._end()

    def _receive(self, pipe: Connection, board: mmap.mmap) -> tuple[bool, Exception | None, object]:
        while not self._wait(pipe, board):
            error, reply = pipe.recv()
            if not isinstance(reply, _Progress):
                return False, error, reply
            report_progress(*reply)
        return True, None, None

    def _wait(self, pipe: Connection, board: mmap.mmap) -> bool:
        """Until there is something to read, or a step in PyTorch is overdue."""
        while not pipe.poll(_POLL_SECONDS):
            self._check_memory()
            if (step := _read(board)) and time.monotonic() > min(step[-1], self._stop_at):
                return True
        return False

    def _check_memory(self) -> None:
        assert self._child is not None
        limit = self._memory_limit
        if limit and psutil.Process(self._child[0]).memory_info().rss > limit:
            raise Lost(f"runparity's own process, which runs PyTorch, {over_memory_cap(limit)}")

    def _bury(self, is_late: bool) -> None:
        assert self._child is not None
        board = self._child[2]
        seen = _read(board)
        death = describe_exit(self._end())
        if (step := seen or _read(board)) is None:
            raise Lost(f"runparity's own process {death}.")
        job, place, stage, seconds, _ = step
        if not is_late:
            _fatal[job] = Failure("invalid", f"{place}: PyTorch itself {death}.", stage)
        elif time.monotonic() > self._stop_at:
            _fatal[job] = Failure("incomplete", f"{BUDGET_SPENT}.")
        else:
            cure = "If it needs more, raise --cell-timeout."
            _fatal[job] = Failure(
                "invalid", f"{place}: it ran for {seconds:g} s in PyTorch. {cure}", stage
            )

    def _end(self) -> int:
        assert self._child is not None
        (pid, pipe, _), self._child = self._child, None
        pipe.close()
        os.kill(pid, signal.SIGKILL)
        return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])

    def _fork(self) -> tuple[int, Connection, mmap.mmap]:
        (ours, theirs), board = multiprocessing.Pipe(), mmap.mmap(-1, _BOARD_BYTES)
        _write(board, None)
        flush_output()
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            pid = os.fork()
        if not pid:
            ours.close()
            self._serve(theirs, board)
        theirs.close()
        self._after_fork()
        return pid, ours, board

    def _serve(self, pipe: Connection, board: mmap.mmap) -> NoReturn:
        global _board
        _board, status = board, 0
        to_parent = progress_to(lambda *counts: pipe.send((None, _Progress(*counts))))
        try:
            end_with_parent()
            # The parent decides what an interruption means.
            signal.signal(signal.SIGINT, lambda *_: None)
            signal.signal(signal.SIGTERM, lambda *_: None)
            faulthandler.disable()
            with to_parent, self._start() as function:
                while (request := pipe.recv()) is not StopIteration:
                    try:
                        reply: tuple[Exception | None, Reply | None] = None, function(request)
                    except Exception as error:
                        error.add_note(traceback.format_exc())
                        reply = error, None
                    flush_output()
                    pipe.send(reply)
        except EOFError:
            pass
        except BaseException:
            traceback.print_exc()
            status = 1
        finally:
            flush_output()
            os._exit(status)


def forget_fatal_jobs() -> None:
    """For a process that goes on to other jobs, which may have the same names."""
    _fatal.clear()


def guarded(work: Callable[[], Reply]) -> Reply:
    """One call in a child."""
    guard = Guard[None, Reply](lambda: contextlib.nullcontext(lambda _: work()))
    with contextlib.closing(guard):
        return guard(None)


_Step = tuple[str, str, Stage, float, float]


def _write(board: mmap.mmap, step: _Step | None) -> None:
    """The first byte says whether the rest is whole, for a parent that reads meanwhile."""
    board[0] = 0
    if step is not None:
        data = pickle.dumps(step)
        board[1 : 1 + len(data)] = data
        board[0] = 1


def _read(board: mmap.mmap) -> _Step | None:
    data = board[:]
    step: _Step | None = pickle.loads(data[1:]) if data[0] and data == board[:] else None
    return step
