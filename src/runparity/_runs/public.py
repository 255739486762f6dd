"""A run as every report gets it: without options, host names and absolute paths."""

import functools
import os
import re
from collections.abc import Iterable, Mapping, Sequence

from runparity._api.records import Cell, Comparison, Environment, Run
from runparity._runs.rewriting import rewritten

# A stored log's end has at most this many characters.
TAIL_CHARACTERS = 2000

_PART = r"""[^\s/\\"'`<>|:;,=()\[\]{}\x00-\x1f]+"""
# Not within a word, a formula or a web address. But after -I, a colour code or a written-out \n.
_START = r"(?:(?<![\w./~)\]}])|(?<=(?<!\w)-[A-Z])|(?<=[\d\[][mK])|(?<=\\[nt])|(?<=file://))"
_PATH = re.compile(
    rf"""(?<=["'])/(?:{_PART}(?: {_PART})*/)+(?:{_PART})?"""
    rf"|{_START}/(?:{_PART}(?: {_PART})?/)+(?:{_PART})?"
)
_INSTALLED = re.compile(r".*/(?:site|dist)-packages/")
# An argument may name several files, as in RUNNER=FILE,WEIGHTS.
_PATH_IN_ARGUMENT = re.compile(r"(?:^|(?<=[=,]))/.*?(?=[=,]/|$)", re.DOTALL)


def public_view(run: Run) -> Run:
    """The run itself does not change. Its commands work from the folder where it was started."""
    hosts = _hosts(run)
    labels = {host: f"machine {number}" for number, host in enumerate(hosts, 1)}
    environments = {
        name: _anonymous(environment, labels) for name, environment in run.environments.items()
    }
    cells = list(map(_with_whole_tail, run.cells))
    view = run.model_copy(update={"environments": environments, "cells": cells, "started_in": []})
    places = _Places(run.started_in, labels)
    view = rewritten(view, functools.cache(places.in_prose), functools.cache(places.in_argument))
    _rename_defects(view, hosts)
    return view


def without_earlier_hosts(comparison: Comparison, old: Run, new: Run) -> Comparison:
    """A comparison quotes the earlier run, whose machines `public_view` does not know."""
    gone = [host for host in _hosts(old) if host not in _hosts(new)]
    return rewritten(comparison, _Places([], dict.fromkeys(gone, "an earlier machine")).unnamed)


def without_places(text: str, environment: Environment) -> str:
    """A toolchain's words, for a script or a draft."""
    hosts = _hosts(Run(cells=[], environments={"": environment}))
    return _Places([], dict.fromkeys(hosts, "the machine")).in_prose(text)


class _Places:
    def __init__(self, folders: Sequence[str], labels: Mapping[str, str]) -> None:
        self._folders = folders
        self._labels = [(_host_pattern(host), label) for host, label in labels.items()]
        self._labels.sort(key=lambda pair: -len(pair[0].pattern))
        prefixes = (f"{re.escape(folder)}/" for folder in sorted(folders, key=len, reverse=True))
        self._own_folder = re.compile(f"{_START}(?:{'|'.join(prefixes)})") if folders else None

    def in_prose(self, text: str) -> str:
        if "/" in text:
            text = self._own_folder.sub("./", text) if self._own_folder else text
            text = _PATH.sub(lambda match: _shortened(match[0]), text)
        return self.unnamed(text)

    def unnamed(self, text: str) -> str:
        for pattern, label in self._labels:
            text = pattern.sub(label, text)
        return text

    def in_argument(self, word: str) -> str:
        return _PATH_IN_ARGUMENT.sub(lambda match: self._relative(match[0]), word)

    def _relative(self, path: str) -> str:
        """If the run does not say where it started, that was most likely the current folder."""
        if not self._folders and not path.startswith(os.path.join(os.getcwd(), "")):
            is_here = os.path.exists(path) or os.path.exists(path.rpartition(":")[0])
            return os.path.relpath(path) if is_here else os.path.basename(path)
        ways = (os.path.relpath(path, folder) for folder in self._folders or [os.curdir])
        return min(ways, key=lambda way: way.split("/").count(os.pardir))


def _shortened(path: str) -> str:
    if _INSTALLED.match(path):
        return _INSTALLED.sub(".../", path)
    _, *folders, name = path.rstrip("/").split("/")
    # The second part of a path is often a user's name.
    return f".../{name}" if len(folders) > 1 or "." in name else "..."


def _hosts(run: Run) -> list[str]:
    """Those that compiled, then the devices."""
    environments = run.environments.values()
    devices = (str(each.hardware.get("hostname") or "") for each in environments)
    return list(filter(None, dict.fromkeys([*(each.host for each in environments), *devices])))


def _host_pattern(host: str) -> re.Pattern[str]:
    """With any domain or none, and also as in a signature, which has # for each number."""
    name = host if re.fullmatch(r"[\d.]+", host) else host.partition(".")[0]
    spelled = re.sub(r"\d+", lambda number: f"(?:{number[0]}|#)", re.escape(name))
    spelled = spelled if re.search("[A-Za-z]", name) else re.escape(name)
    return re.compile(rf"(?<![\w.-]){spelled}(?:\.[\w#-]+)*(?![\w-])")


def _anonymous(environment: Environment, labels: Mapping[str, str]) -> Environment:
    """A label only where there are machines to tell apart."""
    shown = labels if len(labels) > 1 else {}
    hardware = dict(environment.hardware)
    if "hostname" in hardware:
        hardware["hostname"] = shown.get(str(hardware["hostname"]), "")
    stamps = [
        stamp.model_copy(update={"path": os.path.basename(stamp.path)})
        for stamp in environment.artifact
    ]
    private = {"options": {}, "host": shown.get(environment.host, "")}
    return environment.model_copy(update={**private, "hardware": hardware, "artifact": stamps})


def _with_whole_tail(cell: Cell) -> Cell:
    """A log that was cut may begin in the middle of a path, which then looks like none."""
    if len(cell.log_tail) < TAIL_CHARACTERS:
        return cell
    rest = cell.log_tail.partition("\n")[2] or cell.log_tail.partition(" ")[2]
    return cell.model_copy(update={"log_tail": rest})


def _rename_defects(view: Run, hosts: Iterable[str]) -> None:
    """The id of a new defect has the first words of its message, between `new` and a digest."""
    private = [set(re.findall("[a-z]+", host.partition(".")[0].lower())) for host in hosts]
    names = {}
    for defect in (defect for defect in view.defects if defect.is_new):
        first, *words = defect.id.split("-")
        if any(name and name <= set(words) for name in private):
            names[defect.id] = f"{first}-{words[-1]}"
    if names:
        view.cells = [cell.model_copy(deep=True) for cell in view.cells]
        view.defects = [d.model_copy(update={"id": names.get(d.id, d.id)}) for d in view.defects]
        for cell in view.cells:
            cell.defect = names.get(cell.defect, cell.defect)
            for vector in cell.vectors:
                vector.defect = names.get(vector.defect, vector.defect)
