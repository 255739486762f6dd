"""Turns a toolchain's failure into an error that names its cause and the FX nodes at fault."""

import re
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from runparity._api.artifacts import Misfit
from runparity._api.runner import Blaming, CannotExecute, DeviceLost, Unsupported

if TYPE_CHECKING:
    from torch.fx import Node

_LABEL = re.compile(r"<node (\w+)>")
_VOLATILE = re.compile(r"(?<![\w.<>)\]])(?:/[\w.+@-]+)+/(?=[\w.+-])| at 0x[0-9a-f]+|\x1b\[[\d;]*m")
_MAX_CAUSE = 400
_MAX_DETAIL = 4000

# How every toolchain words a limit that it knows of.
DECLINES = (
    r"\bunsupported\b|\bunimplemented\b|NotImplementedError"
    r"|\bnot (?:yet |currently |been )?(?:support|implemented)"
    r"|\bonly supports?\b|\bonly\b.{0,60}\bsupported\b"
)


class ToolchainError(Blaming, RuntimeError):
    """The toolchain failed, in words that are no known refusal."""


def label(nodes: Iterable["Node"]) -> None:
    """Give each node its own name as its source location, which toolchains carry along."""
    for node in nodes:
        node.meta["stack_trace"] = f'File "<node {node.name}>", line 1, in forward'


def labels_in(text: str) -> list[str]:
    """Name the labelled nodes that a toolchain's message mentions."""
    return _LABEL.findall(text)


def origins(nodes: Iterable["Node"]) -> list[str]:
    """Name the labelled nodes that these were decomposed or lowered from."""
    return [name for node in nodes for name in labels_in(node.meta.get("stack_trace") or "")]


def failure(cause: str, *, refused: bool, nodes: Iterable[str] = (), detail: str = "") -> Exception:
    """Build the error. Its first line is the same on every machine, so that reports can group."""
    lines = [" ".join(_VOLATILE.sub("", cause).split())[:_MAX_CAUSE]]
    if names := list(dict.fromkeys(nodes)):
        lines.append(f"FX nodes: {', '.join(names)}")
    if detail.strip():
        lines.append(detail.strip()[:_MAX_DETAIL])
    return (Unsupported if refused else ToolchainError)("\n".join(lines), nodes=names)


@contextmanager
def explained(refusals: str = DECLINES, reword: Callable[[str], str] = str) -> Iterator[None]:
    """Restate whatever the block raises.

    `refusals` is a pattern for the toolchain's words. `reword` may tidy the cause.
    """
    try:
        yield
    except (Blaming, CannotExecute, DeviceLost, Misfit, MemoryError):
        raise
    except Exception as error:
        cause, detail = _split(error)
        refused = re.search(refusals, cause, re.IGNORECASE) is not None
        nodes = _at_fault(error)
        raise failure(reword(cause), refused=refused, nodes=nodes, detail=detail) from error


def _chain(error: BaseException) -> list[BaseException]:
    return [error, *(_chain(error.__cause__) if error.__cause__ else [])]


def _split(error: BaseException) -> tuple[str, str]:
    """Pass managers wrap the real exception in one that only names the pass."""
    root = _chain(error)[-1]
    first, _, rest = str(root).strip().partition("\n")
    if first.endswith(":"):
        second, _, rest = rest.strip().partition("\n")
        first = f"{first} {second}"
    if not first:
        first = f"in {traceback.extract_tb(root.__traceback__)[-1].name}"
    return f"{type(root).__name__}: {first}", rest


def _at_fault(error: BaseException) -> list[str]:
    """Converters walk the graph with a variable `node`: the innermost one is the culprit."""
    from torch.fx import Node

    for link in reversed(_chain(error)):
        for frame, _ in reversed(list(traceback.walk_tb(link.__traceback__))):
            node = frame.f_locals.get("node", frame.f_locals.get("n"))
            if isinstance(node, Node) and (names := origins([node])):
                return names
    return []
