"""A [devices.NAME] table of the configuration."""

import os
import re
import shlex
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from runparity._base.errors import UsageError
from runparity._base.files import Table

_ADDRESS = re.compile(
    r"(?:\w+://)?(?P<user>[^\s/]+@)?"
    r"(?:\[(?P<bracketed>[\w:.%]+)\]|(?P<host>\w[\w.-]*))(?::(?P<port>\d{1,5}))?/?"
)
_MAX_PORT = 65535
_FILES = ("identity", "known_hosts", "ssh_config")
_NEEDS = {**dict.fromkeys(_FILES, "ssh"), "key": "rpc"}
_NOT_OVER_RPC = ("command", "environment", "folder")


def _as_words(value: Any) -> Any:
    return shlex.split(value) if isinstance(value, str) else value


def _as_text(value: Any) -> Any:
    return str(value) if type(value) in (int, float) else value


Words = Annotated[list[str], BeforeValidator(_as_words)]


class DeviceTable(Table):
    """One of `ssh`, `rpc` and `shell` says how it is reached. With none, it is this machine."""

    ssh: str | None = None
    rpc: str | None = None
    shell: Words = Field(default_factory=list)
    port: int | None = Field(None, ge=1, le=_MAX_PORT)
    identity: str | None = None
    known_hosts: str | None = None
    ssh_config: str | None = None
    key: str = ""
    command: Words = Field(default_factory=list)
    environment: dict[str, Annotated[str, BeforeValidator(_as_text)]] = Field(default_factory=dict)
    folder: str | None = None
    emulated: bool = False

    @model_validator(mode="after")
    def _check(self) -> Self:
        ways = [way for way in ("ssh", "rpc", "shell") if way in self.model_fields_set]
        if len(ways) > 1:
            raise ValueError(f"{' and '.join(ways)} are both set. Keep one.")
        for key, way in _NEEDS.items():
            if getattr(self, key) and way not in ways:
                raise ValueError(f"{key} has no meaning without {way}. Set that too.")
        for key in _NOT_OVER_RPC:
            if getattr(self, key) and "rpc" in ways:
                raise ValueError(f"{key} has no meaning with rpc. Set it where the server starts.")
        for name in self.environment:
            if not (name.isascii() and name.isidentifier()):
                raise ValueError(f"environment: {name!r} is no variable's name. Rename it.")
        if ways == ["shell"] and not self.shell:
            raise ValueError('shell is empty. Give a command, like ["docker", "exec", "-i", ...].')
        if any(character.isspace() for character in self.key):
            raise ValueError("key has a space in it. Give the server's key alone.")
        self._address()
        return self

    def settings(self, name: str, path: Callable[[str], Path]) -> dict[str, Any]:
        """What `Runner.attach` takes. `path` finds a file of this machine."""
        settings = {"name": name, **self.model_dump(), **self._address()}
        for key in _FILES:
            if settings[key]:
                settings[key] = str(path(settings[key]))
                if not os.path.exists(settings[key]):
                    raise UsageError(
                        f"[devices.{name}]: there is no {key} file {settings[key]}. Check the path."
                    )
        local = settings["shell"] or ([] if self.ssh else settings["command"])
        if local and os.sep in local[0]:
            local[0] = str(path(local[0]))
        return settings

    def _address(self) -> dict[str, Any]:
        way, written = ("ssh", self.ssh) if self.rpc is None else ("rpc", self.rpc)
        if written is None:
            if self.port:
                raise ValueError("port has no meaning without ssh or rpc. Set one of them.")
            return {}
        example = "user@board:22" if way == "ssh" else "board:9090"
        found = _ADDRESS.fullmatch(written.strip())
        if not found or written.strip().startswith("-") or (found["user"] and way == "rpc"):
            raise ValueError(f'{way} = {written!r} is no address. Write it as "{example}".')
        port = int(found["port"]) if found["port"] else self.port
        if self.port not in (None, port):
            raise ValueError(f"{way} and port name different ports. Keep one.")
        if (way == "rpc" or port is not None) and not 0 < (port or 0) <= _MAX_PORT:
            raise ValueError(f'{way} = {written!r} has no valid port. Write it as "{example}".')
        return {way: (found["user"] or "") + (found["bracketed"] or found["host"]), "port": port}
