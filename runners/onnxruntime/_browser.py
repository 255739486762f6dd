"""One page in a headless Chromium, which answers requests through a server on 127.0.0.1."""

import itertools
import json
import os
import queue
import secrets
import shutil
import struct
import subprocess
import tempfile
import threading
from collections.abc import Sequence
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from runparity import CannotExecute
from runparity.kit import ToolchainError

Message = tuple[dict[str, Any], list[bytes]]

_NAMES = ("chromium", "chromium-browser", "google-chrome", "google-chrome-stable", "chrome")
_FLAGS = (
    *("--headless", "--no-first-run", "--disable-extensions", "--disable-dev-shm-usage"),
    *("--disable-background-networking", "--disable-component-update", "--disable-breakpad"),
    # It reaches nothing but the server.
    *("--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
)
_START_SECONDS = 120
# A browser gives up on a request that is not answered for minutes.
_IDLE_SECONDS = 30
_LENGTH = struct.Struct("<I")


def find_browser(named: str | None) -> str | None:
    return next(filter(None, map(shutil.which, [named] if named else _NAMES)), None)


def version_of(browser: str) -> str:
    printed = subprocess.run([browser, "--version"], capture_output=True, text=True, check=False)
    return " ".join(printed.stdout.partition(" built on")[0].split())


class Page:
    """`files` is the folder from which it loads scripts."""

    def __init__(self, browser: str, flags: Sequence[str], files: Path) -> None:
        self._server = _Server(files)
        threading.Thread(target=self._server.serve_forever, args=[0.05], daemon=True).start()
        self._profile = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        # It refuses to run as root with a sandbox.
        own = ["--no-sandbox"] if os.geteuid() == 0 else []
        own.append(f"--user-data-dir={self._profile.name}")
        command = [browser, *_FLAGS, *own, *flags, self._server.address]
        with Path(self._profile.name, "log").open("w+", errors="replace") as log:
            self._process = subprocess.Popen(command, stdout=log, stderr=log)
            threading.Thread(target=self._watch, daemon=True).start()
            try:
                has_started = self._server.replies.get(timeout=_START_SECONDS) is not None
            except queue.Empty:
                has_started = False
            if not has_started:
                self.close()
                log.seek(0)
                said = log.read().strip().rpartition("\n")[2]
                raise CannotExecute(f"{Path(browser).name} does not open a page: {said}")

    def ask(self, do: str, blobs: Sequence[bytes] = (), **arguments: Any) -> Message:
        """The reply may have an `error`."""
        self._server.requests.put(_packed({"do": do, **arguments}, blobs))
        if (reply := self._server.replies.get()) is None:
            raise ToolchainError("the browser's page crashed")
        return reply

    def close(self) -> None:
        self._process.terminate()
        self._process.wait()
        self._server.shutdown()
        self._server.server_close()
        self._profile.cleanup()

    def _watch(self) -> None:
        self._process.wait()
        self._server.replies.put(None)


class _Server(ThreadingHTTPServer):
    """None among the `replies` means that the page has gone."""

    def __init__(self, files: Path) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.files = files
        # Other users of the machine can reach the port.
        self.prefix = f"/{secrets.token_urlsafe()}/"
        self.address = f"http://127.0.0.1:{self.server_port}{self.prefix}"
        self.requests: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self.replies: queue.SimpleQueue[Message | None] = queue.SimpleQueue()

    def handle_error(self, request: Any, client_address: Any) -> None:
        """A browser that ends leaves its connections half open."""


class _Handler(SimpleHTTPRequestHandler):
    server: _Server
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self) -> None:
        prefix = self.server.prefix
        if not self.path.startswith(prefix):
            self.send_error(404)
        elif self.path == prefix:
            self._send(Path(__file__).with_name("page.html").read_bytes(), "text/html")
        elif self.path == f"{prefix}alive":
            self._send(b"", "application/octet-stream", promised=1)
            try:
                self.rfile.read(1)
            finally:
                self.server.replies.put(None)
        else:
            self.directory, self.path = str(self.server.files), self.path[len(prefix) - 1 :]
            super().do_GET()

    def do_POST(self) -> None:
        if self.path != f"{self.server.prefix}exchange":
            self.send_error(404)
            return
        reply = _unpacked(self.rfile.read(int(self.headers["Content-Length"])))
        if reply[0].get("answers") != "wait":
            self.server.replies.put(reply)
        try:
            request = self.server.requests.get(timeout=_IDLE_SECONDS)
        except queue.Empty:
            request = _packed({"do": "wait"}, ())
        self._send(request, "application/octet-stream")

    def end_headers(self) -> None:
        # WebAssembly gets threads only in a page that is isolated so.
        self.send_header("Cross-Origin-Opener-Policy", "same-origin")
        self.send_header("Cross-Origin-Embedder-Policy", "require-corp")
        super().end_headers()

    def log_message(self, format: str, *args: Any) -> None:
        pass

    def _send(self, body: bytes, kind: str, promised: int = 0) -> None:
        self.send_response(200)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body) + promised))
        self.send_header("Cache-Control", "no-store")
        self.end_headers()
        self.wfile.write(body)


def _packed(message: dict[str, Any], blobs: Sequence[bytes]) -> bytes:
    text = json.dumps({**message, "sizes": [len(blob) for blob in blobs]}).encode()
    return b"".join([_LENGTH.pack(len(text)), text, *blobs])


def _unpacked(data: bytes) -> Message:
    start = _LENGTH.size + _LENGTH.unpack_from(data)[0]
    message = json.loads(data[_LENGTH.size : start])
    ends = itertools.accumulate(message["sizes"], initial=start)
    return message, [data[first:last] for first, last in itertools.pairwise(ends)]
