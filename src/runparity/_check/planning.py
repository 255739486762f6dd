"""From what the user asks to a request and its runners. It refuses all that is quick to refuse."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from runparity._api.tasks import Requirement
from runparity._base.errors import UsageError
from runparity._check.artifact_columns import artifact_columns, batch_size
from runparity._check.request import Request, parts_among
from runparity._check.source import Source
from runparity._runs.output import Output
from runparity._setup.config import Config, load_config
from runparity._setup.options import RunOptions
from runparity._setup.runners import locate_runner
from runparity._workers.pool import Pool

CELL_TIMEOUT = 1800.0
TOKENS, MOST_TOKENS = 32, 1024


@dataclass
class Wish:
    """The arguments of `check`, apart from the options of its run."""

    source: Source
    inputs: Sequence[str | Source] = ()
    artifacts: Sequence[str] = ()
    require: Sequence[str] = ()
    mapping: Sequence[str] = ()
    prompt: str | None = None
    generate: int | None = None
    keep: str | None = None


@dataclass
class Plan:
    request: Request
    options: RunOptions
    config: Config


def plan_check(wish: Wish, options: RunOptions, pool: Pool) -> Plan:
    """`options` are completed in place."""
    source, config, earlier = wish.source, load_config(options.config), Output(options).earlier
    gates = [str(Requirement.parse(each)) for text in wish.require for each in text.split(",")]
    for selector in options.runner:
        locate_runner(selector, config)
    stored = earlier.selection if earlier else {}
    options.dtype = source.dtypes(options.dtype or stored.get("dtype", []))
    options.cell_timeout = (
        options.cell_timeout or stored.get("cell_timeout") or config.cell_timeout or CELL_TIMEOUT
    )
    inputs = [each if isinstance(each, Source) else _absolute(each) for each in wish.inputs]
    request = Request(source, inputs, gates, mapping=_mapping(wish), keep=_keep(wish))
    if wish.prompt is not None or wish.generate is not None:
        _add_generation(request, wish)
    if wish.artifacts:
        columns = artifact_columns(wish.artifacts, options.runner, config, pool)
        options.runner, found = list(columns), list(columns.values())
        request.files = [each.as_described() for each in found]
        request.batch = max(map(batch_size, found)) if inputs else 0
        request.parts = [p for p in request.parts if request.files_of(p)] or parts_among(found)
    return Plan(request, options, config)


def _add_generation(request: Request, wish: Wish) -> None:
    if request.source.kind != "hub":
        raise UsageError("generation takes hf:NAME.")
    if not (wish.prompt or wish.inputs):
        raise UsageError('there is nothing to generate from. Give --prompt "TEXT".')
    count = TOKENS if wish.generate is None else wish.generate
    if not 1 <= count <= MOST_TOKENS:
        raise UsageError(f"--generate is {count}. Give a number from 1 to {MOST_TOKENS:,}.")
    from runparity._check.generation import parts_of

    request.prompt, request.generate = wish.prompt or "", count
    request.parts = parts_of(request.source.place)


def _mapping(wish: Wish) -> dict[str, str]:
    if wish.mapping and not wish.artifacts:
        raise UsageError("--map says what goes where in a file. Give one with --artifact.")
    if not all("=" in each for each in wish.mapping):
        raise UsageError("--map is written as NAME=OWN, as in --map images=pixel_values.")
    return {a.strip(): b.strip() for a, _, b in (each.partition("=") for each in wish.mapping)}


def _keep(wish: Wish) -> str:
    if not wish.keep:
        return ""
    if wish.artifacts:
        raise UsageError(
            "--keep is for what runparity builds, and with --artifact that is nothing."
        )
    folder = Path(_absolute(wish.keep))
    if folder.exists() and not (folder.is_dir() and next(folder.iterdir(), None) is None):
        raise UsageError(f"{wish.keep} is in the way. Give --keep a new or empty folder.")
    return str(folder)


def _absolute(path: str) -> str:
    return str(Path(path).expanduser().absolute())
