"""Hunters as processes on xdist's gateways, here or on other hosts."""

import contextlib
import functools
import os
import signal
import traceback
from collections.abc import Callable, Generator, Iterator, Sequence
from typing import Any

import execnet

from runparity._base.errors import HarnessFault, UsageError
from runparity._base.imports import import_export
from runparity._fuzz.messages import REQUEST, Briefing, Reply, Request
from runparity._workers.guard import Guard
from runparity._workers.pool import Pool

# What one hunter is to do next, given its last answer.
Course = Generator[Request, Reply, None]

_PROGRAM = "from runparity._fuzz.gateways import serve; serve(channel)"
_SECONDS_TO_END = 3


def lead(specs: Sequence[str], briefing: Briefing, course: Callable[[], Course]) -> list[str]:
    """Take a hunter on each gateway through a course. Return the ids of those that were lost."""
    group = execnet.Group(execmodel="main_thread_only")
    try:
        channels = [_open(group, spec) for spec in specs]
        replies = execnet.MultiChannel(channels).make_receive_queue(endmarker=None)
        courses, lost = {channel: course() for channel in channels}, []

        def advance(channel: Any, reply: Any) -> None:
            try:
                channel.send(courses[channel].send(reply).model_dump_json())
            except StopIteration:
                del courses[channel]
            except OSError:
                pass  # The queue is about to tell of it.

        for channel in channels:
            with contextlib.suppress(OSError):
                channel.send(briefing.model_dump_json())
            advance(channel, None)
        while courses:
            channel, text = replies.get()
            if text is not None:
                advance(channel, _checked(Reply.model_validate_json(text)))
            elif courses.pop(channel, None):
                lost.append(str(channel.gateway.id))
        return lost
    finally:
        group.terminate(_SECONDS_TO_END)


def serve(channel: Any) -> None:
    """A hunter's end. PyTorch runs in a guarded child, as it does in a run."""
    # The hunt decides what an interruption means, and failed graphs make PyTorch talkative.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    with open(os.devnull, "w") as nowhere:
        os.dup2(nowhere.fileno(), 2)
    briefing = Briefing.model_validate_json(channel.receive())
    with contextlib.closing(Guard(lambda: _hunter(briefing))) as guard:
        for text in channel:
            try:
                reply = guard(REQUEST.validate_json(text))
            except UsageError as error:
                reply = Reply(wrong_call=str(error))
            except Exception:
                reply = Reply(fault=traceback.format_exc())
            channel.send(reply.model_dump_json())


@contextlib.contextmanager
def _hunter(briefing: Briefing) -> Iterator[Callable[[Request], Reply]]:
    import_export()
    from runparity._engine.engine import Engine
    from runparity._fuzz.hunter import Hunter

    pool = Pool()
    with Engine(briefing.engine, pool) as engine:
        # Made at the first request, where a wrong suite is an answer and no death.
        hunter = functools.cache(lambda: Hunter(briefing, engine, pool))
        yield lambda request: hunter().answer(request)


def _open(group: Any, spec: str) -> Any:
    try:
        return group.makegateway(f"{spec}//execmodel=main_thread_only").remote_exec(_PROGRAM)
    except (execnet.HostNotFound, AttributeError, EOFError, OSError, ValueError) as error:
        raise UsageError(
            f"--tx {spec} does not start: {error}. Check its host and python."
        ) from None


def _checked(reply: Reply) -> Reply:
    if reply.wrong_call:
        raise UsageError(reply.wrong_call)
    if reply.fault:
        raise HarnessFault(f"a fault in runparity ended the hunt:\n{reply.fault}")
    return reply
