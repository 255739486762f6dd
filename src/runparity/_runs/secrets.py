"""Keeping a runner's options and its device's table out of what is stored."""

import functools
import hashlib
import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from runparity._api.records import Cell, Environment
from runparity._api.signature import Signature
from runparity._runs.rewriting import rewritten

# Each guess at an option's value costs 64 MiB and a noticeable part of a second. The salt is fixed,
# since machines that share nothing must get the same digest.
_SCRYPT: dict[str, Any] = {"salt": b"runparity", "n": 2**16, "r": 8, "p": 1, "maxmem": 2**27}
_SECRET_NAME = re.compile(r"key|token|secret|passw|passphrase|auth|credential", re.IGNORECASE)
# A shorter value, such as "float16", is as likely to be one of the message's own words.
_UNMISTAKABLE_LENGTH = 12
_SHORTEST_SECRET = 4


def slow_digest(settings: Mapping[str, Any] | None) -> str:
    """Tells whether settings changed, and may be published. Empty if there are none."""
    return _scrypt(json.dumps(settings, sort_keys=True)) if settings else ""


@functools.cache
def _scrypt(text: str) -> str:
    return hashlib.scrypt(text.encode(), dklen=8, **_SCRYPT).hex()


class Secrets:
    """The values that a runner was given and does not show, should its toolchain repeat them."""

    def __init__(
        self,
        environment: Environment,
        options: Mapping[str, Any],
        device: Mapping[str, Any] | None = None,
    ) -> None:
        device = device or {}
        given = {"option": options, "device": {n: device.get(n) for n in ("key", "environment")}}
        hidden = {
            value: name
            for name, value in _texts(given)
            if len(value) >= _UNMISTAKABLE_LENGTH
            or (len(value) >= _SHORTEST_SECRET and _SECRET_NAME.search(name))
        }
        if address := device.get("ssh") or device.get("rpc"):
            hidden |= dict.fromkeys([address, address.rpartition("@")[2]], "device address")
        public = [environment.runner, environment.details, device.get("name")]
        shown = "\n".join(text for _, text in _texts(public))
        self._names = {
            spelling: name
            for value, name in hidden.items()
            if not re.search(_pattern(value), shown)
            for spelling in (value, repr(value)[1:-1], json.dumps(value)[1:-1])
        }
        longest_first = sorted(self._names, key=len, reverse=True)
        self._pattern = re.compile("|".join(map(_pattern, longest_first)))

    def hide(self, text: str) -> str:
        if not self._names:
            return text
        return self._pattern.sub(lambda match: f"[{self._names[match[0]]}]", text)

    def hide_in(self, cell: Cell) -> Cell:
        hidden = rewritten(cell, self.hide) if self._names else cell
        if hidden.signature and hidden.message != cell.message:
            # The wording has a secret's letters without its digits, so no search finds it there.
            wording = Signature.of(hidden).wording
            hidden.signature = hidden.signature.model_copy(update={"wording": wording})
        return hidden


def _pattern(value: str) -> str:
    is_unmistakable = len(value) >= _UNMISTAKABLE_LENGTH
    return re.escape(value) if is_unmistakable else rf"(?<!\w){re.escape(value)}(?!\w)"


def _texts(value: object, name: str = "") -> Iterator[tuple[str, str]]:
    """Each string within a JSON value, after the keys that lead to it."""
    if isinstance(value, str):
        yield name, value
    elif isinstance(value, Mapping):
        for key, item in value.items():
            yield from _texts(item, f"{name} {key}".strip())
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _texts(item, name)
