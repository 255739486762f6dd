"""pip, run under a runner's Python with the user's own settings."""

import ast
import functools
import json
import os
import re
import subprocess
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit
from urllib.request import url2pathname

from packaging.utils import InvalidName, canonicalize_name
from packaging.version import InvalidVersion, Version

from runparity._base.errors import UsageError
from runparity._service import overlay

# Building an old toolchain from source takes hours, or silently leaves out its binaries.
_WHEELS_ONLY = "--only-binary=:all:"
_UNREACHABLE = re.compile(r"Retrying \(|Could not fetch URL")
_MAX_MESSAGE = 700
_SURVEY = """
import json, platform, runpy, sys
from importlib import metadata
found = [d for d in metadata.distributions() if d.name][::-1]
print(json.dumps([
    runpy.run_path(sys.argv[1])["interpreter_tag"](), sys.prefix, platform.python_version(),
    {d.name: d.version for d in found}, [d.name for d in found if d.read_text("direct_url.json")],
]))
"""


class InstallError(UsageError):
    """A release cannot be had. Another one may."""


class Survey(NamedTuple):
    """What a Python has. `unreleased` were installed from a path or a checkout."""

    tag: str
    prefix: str
    python_version: str
    versions: dict[str, str]
    unreleased: set[str]


class Wheel(NamedTuple):
    """`folder` is empty for a download."""

    package: str
    version: str
    file: str
    folder: str
    sha256: str


class Pip:
    """A package that `find_links` offers is taken from there, and not from the index."""

    def __init__(
        self, python: str | None, path: Sequence[str] = (), find_links: Sequence[str] = ()
    ) -> None:
        self.python, self.path = python or sys.executable, list(path)
        self.find_links = [_link(link) for link in find_links]
        self._listings: dict[tuple[str, ...], list[Version]] = {}

    @functools.cached_property
    def survey(self) -> Survey:
        done = self._run([self.python, "-P", "-c", _SURVEY, overlay.__file__])
        if done.returncode:
            raise UsageError(f"{self.python} does not run: {_problem(done)}")
        tag, prefix, python, versions, unreleased = json.loads(done.stdout.splitlines()[-1])
        versions = {canonicalize_name(name): version for name, version in versions.items()}
        return Survey(tag, prefix, python, versions, set(map(canonicalize_name, unreleased)))

    @functools.cached_property
    def wheel_folders(self) -> list[Path]:
        """The local folders among --find-links and pip's own settings."""
        settings = re.findall(r"^\S+\.find-links=(.+)$", self._pip("config", "list").stdout, re.M)
        links = [link for value in settings for link in ast.literal_eval(value).split()]
        folders = (Path(_local(link) or link).expanduser() for link in [*self.find_links, *links])
        return [folder for folder in folders if os.path.isdir(folder)]

    def releases(self, package: str) -> list[Version]:
        """Oldest first, with pre-releases."""
        return self._linked(package) or self._list(package)

    def install(self, package: str, version: Version, target: Path, build: bool = False) -> Wheel:
        """Put one release, without what it requires, in a new folder."""
        is_linked = any(is_release(version, str(other)) for other in self._linked(package))
        options = ["--no-deps", "--no-compile", "--no-user", "--target", str(target)]
        options += ["--no-index"] * is_linked + ["--prefer-binary" if build else _WHEELS_ONLY]
        (item,) = self._report([*options, f"{package}=={version}"], target)
        url, archive = item["download_info"]["url"], item["download_info"].get("archive_info", {})
        file = Path(url2pathname(urlsplit(url).path))
        folder = str(file.parent) if _local(url) else ""
        digest = archive.get("hashes", {}).get("sha256", "")
        return Wheel(package, item["metadata"]["version"], file.name, folder, digest)

    def resolve(self, requirements: Iterable[str], ahead: Path) -> dict[str, Version]:
        """What must be added for the requirements to hold, with the folder `ahead` in place."""
        items = self._report(["--dry-run", "--prefer-binary", *requirements], ahead)
        found = (item["metadata"] for item in items)
        return {canonicalize_name(each["name"]): Version(each["version"]) for each in found}

    def _linked(self, package: str) -> list[Version]:
        return self._list(package, "--no-index") if self.find_links else []

    def _list(self, package: str, *options: str) -> list[Version]:
        key = (package, *options)
        if key not in self._listings:
            done = self._pip("index", "versions", "--pre", _WHEELS_ONLY, *self._links(), *key)
            listed = re.search(r"^Available versions: (.+)$", done.stdout, re.M)
            is_absent = "No matching distribution" in done.stderr
            if not listed and (not is_absent or _UNREACHABLE.search(done.stderr)):
                raise InstallError(f"pip cannot list the releases of {package}: {_problem(done)}")
            found = map(as_version, listed[1].split(", ") if listed else [])
            self._listings[key] = sorted(filter(None, found))
        return self._listings[key]

    def _report(self, arguments: list[str], folder: Path) -> list[dict[str, Any]]:
        """pip works beside the folder, so that whoever removes that leaves nothing behind."""
        report = folder.with_name("report.json")
        options = ["--report", str(report), "--progress-bar=off", *self._links()]
        done = self._pip("install", *options, *arguments, ahead=folder)
        if done.returncode:
            raise InstallError(_problem(done))
        items: list[dict[str, Any]] = json.loads(report.read_bytes())["install"]
        return items

    def _links(self) -> list[str]:
        return [f"--find-links={link}" for link in self.find_links]

    def _pip(self, *arguments: str, ahead: Path | None = None) -> subprocess.CompletedProcess[str]:
        command = [self.python, "-P", "-m", "pip"]
        if "pip" not in self.survey.versions:
            command = [sys.executable, "-P", "-m", "pip", "--python", self.python]
        done = self._run([*command, "--no-input", "--no-color", *arguments], ahead)
        if "No module named pip" in done.stderr:
            raise UsageError(f"releases are installed with pip. Run: {self.python} -m ensurepip")
        return done

    def _run(
        self, command: list[str], ahead: Path | None = None
    ) -> subprocess.CompletedProcess[str]:
        path = [str(ahead or ""), *self.path, os.environ.get("PYTHONPATH")]
        environment = {**os.environ, "PYTHONPATH": os.pathsep.join(filter(None, path))}
        # A quiet pip would not print the answers.
        environment |= {"PIP_QUIET": "0", "PIP_DISABLE_PIP_VERSION_CHECK": "1"}
        environment |= {"TMPDIR": str(ahead.parent)} if ahead else {}
        return subprocess.run(
            command, env=environment, input="", capture_output=True, text=True, errors="replace"
        )


def as_version(text: str) -> Version | None:
    try:
        return Version(text)
    except InvalidVersion:
        return None


def check_name(package: str) -> None:
    try:
        canonicalize_name(package, validate=True)
    except InvalidName:
        raise UsageError(f"{package!r} is not a package's name. Give it as pip lists it.") from None


def is_release(wanted: Version, found: str | None) -> bool:
    """As pip's ==, for which 2.13.0+cpu is a 2.13.0."""
    version = as_version(found or "")
    return version is not None and wanted in (version, Version(version.public))


def _link(written: str) -> str:
    if "://" in written:
        return written
    path = Path(written).expanduser()
    if not path.exists():
        raise UsageError(f"--find-links {written}: there is no such folder. Check the path.")
    return str(path.resolve())


def _local(url: str) -> str | None:
    return url2pathname(urlsplit(url).path) if url.startswith("file:") else None


def _problem(done: subprocess.CompletedProcess[str]) -> str:
    """pip gives the cause of a conflict on stdout, and other errors on stderr."""
    lines = done.stderr.strip().splitlines()
    errors = [line[7:] for line in lines if line.upper().startswith("ERROR: ")] or lines[-1:]
    if conflict := re.search(r"The conflict is caused by:\n((?: +\S.*\n)+)", done.stdout):
        errors = ["conflicting requirements", *conflict[1].splitlines()]
    errors += [line.removeprefix("WARNING: ") for line in lines if _UNREACHABLE.search(line)][-1:]
    text = "; ".join(" ".join(line.split()).rstrip(".") for line in errors)
    return text[:_MAX_MESSAGE] or f"pip exited with status {done.returncode}"
