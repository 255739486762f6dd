"""`check` and `assert_parity`, for a notebook, a script or a test."""

from __future__ import annotations

import atexit
import contextlib
import inspect
import os
import threading
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from runparity._api.cases import Case, Vector
from runparity._api.records import Run
from runparity._base.errors import UsageError, unknown
from runparity._check.planning import Wish, plan_check
from runparity._check.running import Listener, run_check
from runparity._check.source import Source, parse_source
from runparity._setup.options import OPTIONS, RunOptions
from runparity._terminal.answer import answer_lines
from runparity._workers.pool import Pool

_Path = str | os.PathLike[str]
# These select or share out the cells of a suite.
_NOT_FOR_A_CALL = {"suite", "op", "case", "tag", "shard", "resume", "time_budget", "solo"}


def check(
    model: Any,
    inputs: Any = None,
    *,
    runner: str | Iterable[str] = (),
    artifact: _Path | Iterable[_Path] = (),
    require: str | Iterable[str] = (),
    map: str | Iterable[str] | Mapping[str, object] = (),
    prompt: str | None = None,
    generate: int | None = None,
    keep: _Path | None = None,
    out: _Path | None = None,
    **options: Any,
) -> Run:
    """Compare a model on runtimes, or in a file, with PyTorch, as `runparity check` does.

    `model` is a module, a function, an ExportedProgram or a Case, or a name that the command
    takes. `inputs` is one call's tensor, tuple or dict, or a list or loader of those, or a path.
    The keywords are the command's options, such as `dtype` and `layers`. It writes nothing
    without `out`, and raises only UsageError. `passed` and `answer()` tell the result.
    """
    wish = _wish(model, inputs)
    wish.artifacts, wish.require, wish.mapping = _texts(artifact), _texts(require), _texts(map)
    wish.prompt, wish.generate, wish.keep = prompt, generate, os.fspath(keep) if keep else None
    settled = _options(runner=runner, out=out, **options)
    with _workers.lent() as pool:
        return run_check(plan_check(wish, settled, pool), pool, Listener(), writes=bool(out))


def assert_parity(model: Any, inputs: Any = None, **options: Any) -> None:
    """Like `check`, but raise AssertionError, with what differs and where, unless it has passed."""
    __tracebackhide__ = True
    run = check(model, inputs, **options)
    if not run.passed:
        raise AssertionError("\n".join(line.plain for line in answer_lines(run, None)).rstrip())


def _wish(model: Any, inputs: Any) -> Wish:
    is_named = isinstance(model, str | os.PathLike)
    paths = inputs if isinstance(inputs, list) else [inputs]
    is_one_call = isinstance(inputs, tuple | Mapping) or hasattr(inputs, "shape")
    samples: list[str | Source] = []
    if paths and all(isinstance(each, str | os.PathLike) for each in paths):
        samples = list(map(os.fspath, paths))
    elif isinstance(inputs, list) and inputs and _is_plain(model) and _is_nested(model, inputs[0]):
        vectors = [Vector(f"sample_{number}", each) for number, each in enumerate(inputs)]
        return Wish(Source("held", "", _name(model), lambda: Case(model, vectors)))
    elif inputs is not None and (is_named or not is_one_call or not _is_plain(model)):
        # Each pass reads them again, which an iterator cannot do.
        given = (
            [inputs] if is_one_call else list(inputs) if isinstance(inputs, Iterator) else inputs
        )
        samples = [Source("held", "", "sample", given)]
    if is_named:
        return Wish(parse_source(os.fspath(model)), samples)
    built = (model, inputs) if is_one_call and not samples else model
    return Wish(Source("held", "", _name(model), lambda: built), samples)


def _name(model: Any) -> str:
    return str(getattr(model, "__name__", type(model).__name__)).strip("<>")


def _is_nested(model: Any, sample: Any) -> bool:
    """Whether it is all the arguments of a call, and more than a batch of tensors with labels."""
    args, kwargs = ((), sample) if isinstance(sample, Mapping) else (sample, {})
    if not isinstance(args, tuple) or all(hasattr(v, "shape") for v in (*args, *kwargs.values())):
        return False
    try:
        inspect.signature(getattr(model, "forward", model)).bind(*args, **kwargs)
    except (TypeError, ValueError):
        return False
    return True


def _is_plain(model: Any) -> bool:
    """Unlike a Case or a program, it has no example of its own."""
    return callable(model) and not hasattr(model, "graph_signature")


def _options(**given: Any) -> RunOptions:
    known = {option.name: option for option in OPTIONS if option.name not in _NOT_FOR_A_CALL}
    for name in given.keys() - known.keys():
        raise UsageError(unknown("option", name, known))
    values: dict[str, Any] = {
        name: _texts(value)
        if known[name].many
        else _text(value)
        if known[name].type is str and known[name].metavar
        else value
        for name, value in given.items()
        if value is not None
    }
    return RunOptions(**values)


def _texts(given: Any) -> list[str]:
    if isinstance(given, Mapping):
        return [f"{name}={'' if value is None else value}" for name, value in given.items()]
    if given is None:
        return []
    is_many = isinstance(given, Iterable) and not isinstance(given, str)
    return list(map(_text, given if is_many else [given]))


def _text(value: Any) -> str:
    return os.fspath(value) if isinstance(value, os.PathLike) else str(value)


class _WarmWorkers:
    """They serve one call at a time, for as long as this process and its environment last."""

    def __init__(self) -> None:
        self._lock, self._pool = threading.Lock(), Pool(is_lasting=True)
        self._variables = _variables()

    @contextlib.contextmanager
    def lent(self) -> Iterator[Pool]:
        with self._lock:
            if self._variables != _variables():
                self.close()
                self._pool = Pool(is_lasting=True)
            self._pool.forget_files()
            try:
                yield self._pool
            except UsageError:
                raise
            except BaseException:
                self.close()
                raise
            finally:
                self._variables = _variables()

    def close(self) -> None:
        self._pool.close()


def _variables() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}


def _start_afresh() -> None:
    """A forked child must neither use nor end its parent's workers."""
    global _workers
    _workers = _WarmWorkers()


_workers = _WarmWorkers()
os.register_at_fork(after_in_child=_start_afresh)
atexit.register(lambda: _workers.close())
