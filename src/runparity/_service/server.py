"""A worker's loop: it branches into further workers, or serves one runner."""

import faulthandler
import os
import resource
import shutil
import socket
import tempfile
import traceback
from typing import Any, NoReturn

from runparity._service.channel import Channel, Received
from runparity._service.failures import classify
from runparity._service.family import Family, flush_output
from runparity._service.service import Reply, Service


def main(launch: dict[str, Any]) -> NoReturn:
    """Serve until the host hangs up, as it does however it dies."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    faulthandler.enable()
    server = _Server(launch)
    status = 0
    try:
        server.serve()
    except SystemExit as request:
        traceback.print_exc()
        status = request.code if isinstance(request.code, int) else int(request.code is not None)
    except BaseException:
        traceback.print_exc()
        status = 1
    finally:
        server.family.end_all()
        shutil.rmtree(server.launch["scratch"], ignore_errors=True)
        flush_output()
        # A toolchain's threads and exit handlers must not keep the worker alive.
        os._exit(status)


class _Server:
    def __init__(self, launch: dict[str, Any]) -> None:
        self._service = Service()
        self._begin(launch)

    def _begin(self, launch: dict[str, Any]) -> None:
        self.launch = launch
        self.family = Family()
        os.set_inheritable(launch["channel"], False)
        self._channel = Channel(socket.socket(fileno=launch["channel"]))
        os.environ["TMPDIR"] = tempfile.tempdir = launch["scratch"]

    def serve(self) -> None:
        while True:
            try:
                request = self._channel.receive()
            except (EOFError, ConnectionError):
                return
            if reply := self._answer(request):
                flush_output()
                self._channel.send(*reply)

    def _answer(self, request: Received) -> Reply | None:
        arguments = dict(request.message)
        verb = arguments.pop("do")
        if verb == "branch":
            return self._branch(arguments["scratch"], *request.descriptors)
        if verb == "reap":
            return {"status": self.family.reap(arguments["pid"])}, []
        if request.blobs or "layouts" in arguments:
            arguments["blobs"] = request.blobs
        try:
            return getattr(self._service, verb)(**arguments) or ({}, [])
        except Exception as error:
            traceback.print_exc()
            return {"failure": classify(error)}, []

    def _branch(self, scratch: str, channel: int, log: int) -> Reply | None:
        launch = {**self.launch, "channel": channel, "scratch": scratch}
        if pid := self.family.branch(launch, channel, log):
            os.close(channel)
            os.close(log)
            return {"pid": pid}, []
        self._channel.socket.close()
        self._begin(launch)
        return None
