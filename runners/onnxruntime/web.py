"""onnxruntime-web, in a headless Chromium."""

from __future__ import annotations

import contextlib
import functools
import json
from collections.abc import Callable, Mapping, Sequence
from importlib import metadata
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

from runparity import CannotExecute, kit

from ..devices import local_record, with_gpu
from ._browser import Page, find_browser, version_of
from ._files import MODEL, ORIGINS, OnnxRunner

if TYPE_CHECKING:
    import torch

    from ._web_session import Sessions

_PACKAGE = "onnxruntime-web"


class _Web(OnnxRunner):
    """`browser` is Chromium's command or path, and `flags` are further ones for it."""

    packages = (_PACKAGE, "onnx", "onnxscript")
    from_npm = (_PACKAGE,)
    managed = MappingProxyType({_PACKAGE: "1.31.1"})
    isolated = True
    provider: str
    own_flags: Sequence[str] = ()
    _page: Page | None = None
    # A cell's vectors share its session, which has no state.
    _loaded: tuple[Path, Callable[..., Sequence[torch.Tensor]]] | None = None

    def __init__(
        self,
        browser: str | None = None,
        flags: Sequence[str] = (),
        opset: int | None = None,
        threads: int = 1,
    ) -> None:
        self.browser, self.flags = browser, [*self.own_flags, *kit.flag_list("flags", flags)]
        self.opset, self.threads = opset, kit.thread_count(threads)

    def unavailable(self) -> str | None:
        if not (self._command and version_of(self._command)):
            what = f"the browser {self.browser}" if self.browser else "Chromium"
            return f"{what} does not run. Install Chromium, or give its path as option `browser`."
        return super().unavailable()

    def describe(self) -> Mapping[str, Any]:
        return {"provider": self.provider, "flags": self.flags, "opset": self.opset}

    def cache_key(self) -> Any:
        return {}

    def hardware(self) -> Mapping[str, Any] | None:
        return {**local_record(), "browser": version_of(self._command)}

    def preload_runtime(self) -> None:
        from . import _web_session  # noqa: F401

    def preload(self) -> None:
        kit.warm_up_onnx()

    def compile(self, program: torch.export.ExportedProgram, folder: Path) -> None:
        model = self._export(program, folder)
        (folder / ORIGINS).write_text(json.dumps(model.origins))
        self.record(folder, notes=model.notes, operators=model.operators)

    def load(self, folder: Path) -> Callable[..., Sequence[torch.Tensor]]:
        from ._web_session import placed_operators

        if self._loaded is None or self._loaded[0] != folder:
            self._loaded, file = None, folder / MODEL
            log = self._sessions.open(file)
            if self.provider != "wasm":
                self.record(folder, operators=placed_operators(file, log))
            self._loaded = folder, self._sessions.instance(lambda: self._sessions.open(file))
        return self._loaded[1]

    def close(self) -> None:
        if self._page:
            self._page.close()

    def _open(self, file: Path) -> Callable[..., Sequence[torch.Tensor]]:
        self._loaded = None
        self._sessions.open(file)
        return self._sessions.instance(lambda: self._sessions.open(file))

    @property
    def release(self) -> str:
        """For scripts."""
        return metadata.version(_PACKAGE)

    @property
    def _command(self) -> str:
        return find_browser(self.browser) or ""

    @functools.cached_property
    def _sessions(self) -> Sessions:
        from ._web_session import Sessions

        return Sessions(self._new_page, self.provider, self.threads)

    def _new_page(self) -> Page:
        self._page = Page(self._command, self.flags, kit.npm_folder(_PACKAGE) / "dist")
        return self._page


class Wasm(_Web):
    """torch.onnx exports the program, and onnxruntime-web runs it in WebAssembly."""

    name = "onnxruntime-web-wasm"
    cache_key = _Web.cache_key
    provider = "wasm"
    own_flags = ("--disable-gpu",)


class WebGpu(_Web):
    """torch.onnx exports the program, and onnxruntime-web runs it in WebGPU's shaders."""

    name = "onnxruntime-web-webgpu"
    cache_key = _Web.cache_key
    provider = "webgpu"
    # Without a GPU, this gives one in software.
    own_flags = ("--enable-unsafe-webgpu",)
    # WGSL allows it.
    flushes_subnormals = True

    def unavailable(self) -> str | None:
        try:
            if (reason := super().unavailable()) or "name" in self._adapter:
                return reason
        except CannotExecute as error:
            return str(error)
        return (
            "the browser has no WebGPU adapter. For one in software, add "
            "--use-webgpu-adapter=swiftshader to the option `flags`."
        )

    def hardware(self) -> Mapping[str, Any] | None:
        record, adapter = super().hardware() or {}, self._adapter
        record = with_gpu(record, adapter["name"], record["browser"], software=adapter["software"])
        self.execution = "emulated" if "emulator" in record else "native"
        return record

    @functools.cached_property
    def _adapter(self) -> dict[str, Any]:
        """The `name` of a page's GPU, if it has one, and whether that is `software`."""
        with contextlib.closing(self._new_page()) as page:
            return page.ask("adapter")[0]
