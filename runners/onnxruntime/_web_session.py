"""Executes an ONNX file with onnxruntime-web, in a page."""

import json
import re
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch

from runparity import Artifact, CannotExecute, LoweredOp
from runparity.kit import ToolchainError, array_instance, dependent_outputs

from ._adopt import weight_files
from ._browser import Message, Page
from ._failures import restated
from ._files import OPTIMISATIONS, ORIGINS, left_out
from ._graph import reads_of

_VERBOSE = 0
_ON_CPU = "CPUExecutionProvider"
# The log lists each provider, and then its nodes, unless one provider has them all.
_PLACEMENT = re.compile(r"(All nodes|Node\(s\)) placed on \[(\w+)\]|\]   (\S+) \((.*)\)")


class Sessions:
    """A page holds one session at a time. `provider` is "wasm" or "webgpu"."""

    def __init__(self, new_page: Callable[[], Page], provider: str, threads: int) -> None:
        self._new_page, self._provider, self._threads = new_page, provider, threads
        self._page: Page | None = None
        self._is_started = False
        self._origins: dict[str, list[str]] = {}

    def open(self, file: Path) -> str:
        """Return its log, which for a GPU says where each node runs."""
        if not self._is_started:
            self._ask("start", script=f"ort.{self._provider}.min.js", threads=self._threads)
            self._is_started = True
        listing = file.with_name(ORIGINS)
        self._origins = json.loads(listing.read_text()) if listing.exists() else {}
        options: dict[str, Any] = {"executionProviders": [self._provider]}
        options |= {"logSeverityLevel": _VERBOSE} if self._provider != "wasm" else {}
        options |= {"graphOptimizationLevel": "disabled"} if OPTIMISATIONS in left_out(file) else {}
        weights = weight_files(Artifact(file))
        blobs = [each.read_bytes() for each in (file, *weights.values())]
        return "\n".join(self._ask("open", blobs, options=options, weights=[*weights])[0]["log"])

    def instance(self, reopen: Callable[[], object]) -> Callable[..., list[torch.Tensor]]:
        """`reopen` is called if the page was replaced since."""
        page = self._page

        def predict(arrays: list[Any]) -> list[Any]:
            nonlocal page
            if page is not self._page:
                reopen()
                page = self._page
            forms = [[array.dtype.name, array.shape] for array in arrays]
            reply, blobs = self._ask("run", [array.tobytes() for array in arrays], tensors=forms)
            results = zip(blobs, reply["tensors"], strict=True)
            return [np.frombuffer(blob, kind).reshape(shape) for blob, (kind, shape) in results]

        return array_instance(predict)

    def _discard(self) -> None:
        page, self._page, self._is_started = self._page, None, False
        if page:
            page.close()

    def _ask(self, do: str, blobs: Sequence[bytes] = (), **arguments: Any) -> Message:
        self._page = self._page or self._new_page()
        try:
            reply = self._page.ask(do, blobs, **arguments)
        except ToolchainError:
            self._discard()
            raise
        if "error" not in reply[0]:
            return reply
        print(*(line for line in reply[0]["log"] if "[E:" in line), sep="\n", file=sys.stderr)
        # After a trap, the runtime's memory cannot be trusted.
        if reply[0]["broken"]:
            self._discard()
        if "requires f16 but the device" in reply[0]["error"]:
            raise CannotExecute("this WebGPU adapter has no float16 shaders")
        raise restated(reply[0]["error"], self._origins)


def placed_operators(file: Path, log: str) -> list[LoweredOp]:
    """The file's nodes, each with whether the GPU took it.

    A node that the runtime made has a name of its own. Any output may depend on it.
    """
    graph = onnx.load(file, load_external_data=False).graph
    steps = [(reads_of(node), node.output) for node in graph.node]
    feeds = dependent_outputs(steps, [value.name for value in graph.output])
    provider, is_all_on_cpu = "", False
    # The kinds of its nodes, by name.
    on_cpu: dict[str, str] = {}
    for which, named, kind, name in _PLACEMENT.findall(log):
        provider = named or provider
        is_all_on_cpu |= which == "All nodes" and named == _ON_CPU
        on_cpu |= {name: kind} if kind and provider == _ON_CPU else {}
    names = [node.name for node in graph.node]
    made = [(kind, range(len(graph.output)), True) for n, kind in on_cpu.items() if n not in names]
    own = [
        (node.op_type, outputs, is_all_on_cpu or node.name in on_cpu)
        for node, outputs in zip(graph.node, feeds, strict=True)
        if node.op_type != "Constant"
    ]
    return [
        LoweredOp(f"onnx.{kind}", list(outputs), not fell_back, "cpu" if fell_back else "gpu")
        for kind, outputs, fell_back in (*own, *made)
    ]
