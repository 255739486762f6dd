"""Writes the reference pages that come from the code: python scripts/docs/reference.py"""

import ast
import inspect
import itertools
import json
import re
import typing
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import click
from pydantic import BaseModel

import runparity
from runparity import kit
from runparity._certify.certificate import BUNDLE_FORMAT
from runparity._certify.profile import Manifest
from runparity._cli.main import main
from runparity._runs.baselines.reading import FORMAT as BASELINE_FORMAT
from runparity._runs.defects.catalogue import FORMAT as CATALOGUE_FORMAT
from runparity._runs.schema import results_schema

FOLDER = Path(__file__).parents[2] / "docs/reference"
# A class with more is a record that runparity fills in, and that users only read.
MAX_PARAMETERS = 16
# It ends each page, since MkDocs takes the title only from the first line.
NOTICE = "<!-- Written by scripts/docs/reference.py from the code. Do not edit. -->"

COMMANDS = """# Commands

`runparity COMMAND --help` prints the same. `RUN` is the folder of a stored run. A wrong call gives
exit status 2 and a full disk 3, except with `bisect --git-step`."""

API = """# Python API

These are all the public names of `runparity` and `runparity.kit`. The guides to
[cases](../guides/write-cases.md) and [runners](../guides/add-a-runner.md) show them in use."""

FORMATS = """# Stored formats

Each file states the number of its format. Every earlier format still opens. A newer format, a
damaged file or a `results.json` of over 1 GiB is refused, with exit status 2."""

RECORDS = """## The records of a run

`results.json` holds one `Run`, as strict JSON. [Its schema](../results.schema.json) gives each
field's type, and `runparity.load_run` reads it into objects with the same attributes.
`journal.jsonl` has the planned `Run` on its first line, and then a line for each finished cell."""


def table(heads: Iterable[str], rows: Iterable[Iterable[str]]) -> str:
    """Nothing, if there are no rows."""
    top = list(heads)
    lines = [f"| {' | '.join(row)} |" for row in rows]
    return "\n".join([f"| {' | '.join(top)} |", "|---" * len(top) + "|", *lines]) if lines else ""


def bullets(entries: Iterable[tuple[str, str]]) -> str:
    """Signatures and docstrings are too wide for a table."""
    return "\n".join(f"- {name}: {text}" if text else f"- {name}" for name, text in entries)


def quoted(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def subcommands(group: click.Group, path: str = "") -> Iterator[tuple[str, click.Command]]:
    context = click.Context(group)
    for name in group.list_commands(context):
        command = group.get_command(context, name)
        assert command is not None
        if isinstance(command, click.Group):
            yield from subcommands(command, f"{path}{name} ")
        else:
            yield path + name, command


def options(command: click.Command) -> list[tuple[str, str]]:
    context = click.Context(command)
    records = (
        each.get_help_record(context) for each in command.params if isinstance(each, click.Option)
    )
    return list(filter(None, records))


def commands_page() -> Iterator[str]:
    """An option that means what it does for `run` is described only there."""
    yield COMMANDS
    commands = dict(subcommands(main))
    run = commands.pop("run")
    for name, command in {"run": run, **commands}.items():
        usage = " ".join(command.collect_usage_pieces(click.Context(command)))
        yield from (
            f"## {name}",
            f"`runparity {name} {usage}`",
            inspect.cleandoc(command.help or ""),
        )
        shared = [each for each in options(command) if command is not run and each in options(run)]
        own = (each for each in options(command) if each not in shared)
        yield bullets((f"`{flag}`", text) for flag, text in own)
        if shared:
            flags = quoted(re.split("[ ,]", flag)[0] for flag, _ in shared)
            yield f"As for [`run`](#run): {flags}."


def docstring(value: Any) -> str:
    """Its own, in one paragraph. A dataclass without one has its signature there."""
    text = " ".join((value.__doc__ or "").split())
    return "" if text.startswith(f"{getattr(value, '__name__', '')}(") else text


def call_form(name: str, value: Any) -> str:
    """`name(x, y=1)`. A default that is no literal is written as three dots."""
    parameters = []
    for each in inspect.signature(value).parameters.values():
        is_literal = isinstance(each.default, str | int | float | tuple | None)
        is_shown = each.default is each.empty or (is_literal and len(repr(each.default)) < 20)
        default = each.default if is_shown else ...
        parameters.append(each.replace(annotation=each.empty, default=default))
    shown = inspect.Signature([each for each in parameters if each.name != "self"])
    text = str(shown).replace("Ellipsis", "...")
    return name + (text if len(parameters) <= MAX_PARAMETERS else "(...)")


def entry(name: str, value: Any) -> tuple[str, str]:
    is_error = inspect.isclass(value) and issubclass(value, Exception)
    if inspect.ismodule(value) or is_error:
        return f"`{name}`", docstring(value)
    if callable(value):
        return f"`{call_form(name, value)}`", docstring(value)
    return f"`{name}`", quoted(value) if isinstance(value, tuple) else ""


def methods(owner: type) -> list[tuple[str, str]]:
    own = ((name, getattr(owner, name)) for name in vars(owner) if not name.startswith("_"))
    return [entry(name, value) for name, value in own if inspect.isfunction(value)]


def attributes(owner: type) -> Iterator[tuple[str, str]]:
    """Neighbouring attributes share the comment above the first of them."""
    source = inspect.getsource(owner)
    lines = source.splitlines()
    groups: list[tuple[list[str], str]] = []
    for node in typing.cast(ast.ClassDef, ast.parse(source).body[0]).body:
        if isinstance(node, ast.AnnAssign):
            above = [line.strip() for line in reversed(lines[: node.lineno - 1])]
            comment = list(itertools.takewhile(lambda line: line.startswith("#"), above))
            if comment or not above[0]:
                groups.append(([], " ".join(line.lstrip("# ") for line in reversed(comment))))
            groups[-1][0].append(ast.unparse(node.target))
    return ((quoted(names), text) for names, text in groups)


def is_record(value: Any) -> bool:
    return inspect.isclass(value) and issubclass(value, BaseModel)


def api_page() -> Iterator[str]:
    public = {name: getattr(runparity, name) for name in runparity.__all__}
    records = {name: value for name, value in public.items() if is_record(value)}
    with_methods = ("Rng", "Runner")
    others = (entry(*item) for item in public.items() if item[0] not in (*records, *with_methods))
    yield from (API, "## runparity", bullets(others))
    yield f"The records, most of which [a run stores](formats.md), are {quoted(records)}."
    for name in with_methods:
        yield from (f"## {name}", docstring(public[name]))
        yield bullets([*attributes(public[name]), *methods(public[name])])
    yield from ("## runparity.kit", docstring(kit))
    yield bullets(entry(name, getattr(kit, name)) for name in kit.__all__)
    programs = (
        entry(name, value)
        for name, value in vars(kit.programs).items()
        if not name.startswith("_") and getattr(value, "__module__", "") == kit.programs.__name__
    )
    yield from ("## runparity.kit.programs", bullets(programs))


def record(name: str, schema: dict[str, Any]) -> Iterator[str]:
    fields = {key: value.get("description", "") for key, value in schema["properties"].items()}
    yield from (f"### {name}", " ".join(schema.get("description", "").split()))
    if plain := [key for key, text in fields.items() if not text]:
        yield f"It has {quoted(plain)}{'.' if len(plain) == len(fields) else ', and these:'}"
    yield table(["Field", "Meaning"], ((f"`{key}`", text) for key, text in fields.items() if text))


def formats_page() -> Iterator[str]:
    schema = json.loads(results_schema())
    numbers = {
        "[A run and its journal](#the-records-of-a-run)": schema["properties"]["format"]["const"],
        "[A baseline](../guides/baselines.md)": BASELINE_FORMAT,
        "[A catalogue of defects](configuration.md#catalogues)": CATALOGUE_FORMAT,
        "[A profile](../guides/certify.md#profiles)": Manifest.model_fields["format"].default,
        "[A bundle](../guides/certify.md#the-bundle)": BUNDLE_FORMAT,
    }
    yield FORMATS
    yield table(["File", "Format"], ((name, str(number)) for name, number in numbers.items()))
    yield RECORDS
    parts = {name: part for name, part in schema["$defs"].items() if name in runparity.__all__}
    for name, part in {"Run": schema, "Cell": parts["Cell"], **parts}.items():
        yield from record(name, part)


def pages() -> dict[Path, str]:
    parts = {"commands": commands_page(), "python-api": api_page(), "formats": formats_page()}
    return {
        FOLDER / f"{name}.md": "\n\n".join(filter(None, [*blocks, NOTICE])) + "\n"
        for name, blocks in parts.items()
    }


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8")
