"""`runparity runners`."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING, Any

import click

from runparity._cli.options import json_option, run_options

if TYPE_CHECKING:
    from runparity._config import Config
    from runparity._engine.pool import Pool


@click.command()
@run_options("config")
@json_option
def command(config: str | None, as_json: bool) -> None:
    """Show the runners, their versions, and how to get the missing ones."""
    from contextlib import closing

    from runparity._config import load_config
    from runparity._engine.pool import Pool
    from runparity._runners import registered_runners
    from runparity._terminal.text import columns, show

    settings = load_config(config)
    names = sorted({*registered_runners(), *settings.runners})
    with closing(Pool()) as pool:
        runners = [_facts(name, settings, pool) for name in names]
    if as_json:
        click.echo(json.dumps(runners, indent=2))
        return
    show(columns([["RUNNER", "VERSION", "STATE"], *map(_line, runners)]))
    click.echo("* runs by default")


def _facts(name: str, config: Config, pool: Pool) -> dict[str, Any]:
    from runparity._errors import UsageError
    from runparity._runners import resolve_runner

    facts = {"name": name, "default": name in config.default_runners}
    try:
        described = pool.describe(resolve_runner(name, config, pool))
    except UsageError as error:
        return {**facts, "available": False, "reason": str(error), "version": ""}
    return {
        **facts,
        "available": not described.unavailable,
        "reason": described.unavailable,
        "version": described.version,
        **described.model_dump(include={"summary", "versions", "declarations", "recipes"}),
    }


def _line(facts: dict[str, Any]) -> list[str]:
    state = f"not available: {facts['reason']}"
    if facts["available"]:
        execution = facts["declarations"]["execution"]
        state = "available" if execution == "native" else f"available, {execution}"
    return [facts["name"] + "*" * facts["default"], facts["version"] or "-", state]
