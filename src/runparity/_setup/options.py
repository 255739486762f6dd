"""The options of a run, declared once for pytest and for `runparity run`."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple

from runparity._api.cases import CATEGORIES
from runparity._base.dtypes import dtype_name
from runparity._base.errors import UsageError, unknown
from runparity._base.sizes import parse_size


def _option(metavar: str, help: str, convert: type = str) -> Any:
    return field(default=None, metadata={"metavar": metavar, "help": help, "type": convert})


def _repeatable(metavar: str, help: str) -> Any:
    return field(default_factory=list, metadata={"metavar": metavar, "help": help, "many": True})


def _switch(help: str) -> Any:
    return field(default=False, metadata={"help": help})


@dataclass
class RunOptions:
    suite: list[str] = _repeatable("SUITE", "Run this suite or file instead of pytest's paths.")
    runner: list[str] = _repeatable("R", "A runner's name, NAME@VERSION or FILE.py:Class.")
    newest: bool = _switch("Use each toolchain's newest release, installed apart if need be.")
    dtype: list[str] = _repeatable("D", "Only this dtype.")
    op: list[str] = _repeatable("OP", "Only cases that use this operator, such as aten.add.")
    case: list[str] = _repeatable("NAME", "Only the case with exactly this name.")
    tag: list[str] = _repeatable("TAG", "Only cases with this tag.")
    vectors: list[str] = _repeatable("CLASS", f"Only these vectors: {', '.join(CATEGORIES)}.")
    shard: str | None = _option("I/N", "Only part I of N, counted from 1.")
    out: str | None = _option("DIR", "The run's folder. Default: runs/DATE-TIME.")
    resume: bool = _switch("Run only what the run in --out, or the latest, has left.")
    overwrite: bool = _switch("Replace the run in --out.")
    baseline: list[str] = _repeatable("FILE", "Known failures, instead of the default ones.")
    no_baseline: bool = _switch("Expect no failures.")
    tolerances: str | None = _option("POLICY", "A policy's file, or a built-in policy's name.")
    config: str | None = _option("FILE", "Use this file as runparity.toml.")
    cell_timeout: float | None = _option("SECONDS", "A cell's deadline. Default: 300.", float)
    memory_limit: str | None = _option("SIZE", "Each process's cap. Workers' default: half of RAM.")
    time_budget: float | None = _option("SECONDS", "Stop in good order after this long.", float)
    repeat: int | None = _option("N", "Run each cell N times, and mark those that vary.", int)
    layers: bool = _switch("Also judge each layer on PyTorch's inputs, even if the whole passes.")
    solo: bool = _switch("Compile each case alone, never in a pack.")
    allow_compiled: bool = _switch("Exit with 0 although cells only compiled, and none ran.")
    no_cache: bool = _switch("Neither read nor write the artifact cache.")

    def __post_init__(self) -> None:
        self.dtype = [dtype_name(name) for name in _split(self.dtype)]
        self.vectors = [_category(name) for name in _split(self.vectors)]
        for name in ("cell_timeout", "time_budget", "repeat"):
            if (value := getattr(self, name)) is not None and not value > 0:
                raise UsageError(f"{_flag(name)} is {value:g}. Give a number above 0.")
        for first, second in (("resume", "overwrite"), ("baseline", "no_baseline")):
            if getattr(self, first) and getattr(self, second):
                raise UsageError(f"{_flag(first)} and {_flag(second)} conflict. Give one.")
        if self.memory_limit is not None:
            parse_size(self.memory_limit)
        self.shard_numbers()

    def shard_numbers(self) -> tuple[int, int] | None:
        if self.shard is None:
            return None
        match = re.fullmatch(r"\s*(\d+)\s*/\s*(\d+)\s*", self.shard)
        if match is None or not 1 <= int(match[1]) <= int(match[2]):
            raise UsageError(f"--shard {self.shard} is not I/N with I from 1 to N, as in 2/4.")
        return int(match[1]), int(match[2])

    def given(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value}

    def as_arguments(self) -> Iterator[str]:
        """In one word each, so that pytest does not take a value for a path to test."""
        for name, value in self.given().items():
            for item in value if isinstance(value, list) else [value]:
                yield _flag(name) if item is True else f"{_flag(name)}={item}"


class Option(NamedTuple):
    """Without a metavar it is a switch."""

    name: str
    flag: str
    help: str
    metavar: str | None = None
    type: type = str
    many: bool = False


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _split(values: list[str]) -> list[str]:
    return [part for value in values for part in value.split(",")]


def _category(written: str) -> str:
    name = written.strip().lower()
    if name not in CATEGORIES:
        raise UsageError(unknown("class of vector", written, CATEGORIES))
    return name


OPTIONS = [Option(each.name, _flag(each.name), **each.metadata) for each in fields(RunOptions)]
