"""`runparity runners`."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING, Any

import click

from runparity._cli.options import json_option, run_options

if TYPE_CHECKING:
    from runparity._setup.config import Config
    from runparity._workers.pool import Pool


@click.command()
@click.option("--check", metavar="R", help="Test this runner's adapter against the contract.")
@run_options("config")
@json_option
def command(check: str | None, config: str | None, as_json: bool) -> None:
    """Show the runners, their versions, and how to get the missing ones."""
    from contextlib import closing

    from runparity._base.text import columns, show
    from runparity._setup.config import load_config
    from runparity._setup.runners import registered_runners
    from runparity._workers.pool import Pool

    settings = load_config(config)
    if check is not None:
        raise SystemExit(_check(check, settings, as_json))
    names = sorted({*registered_runners(), *settings.runners})
    with closing(Pool()) as pool:
        runners = [_facts(name, settings, pool) for name in names]
    if as_json:
        click.echo(json.dumps(runners, indent=2))
        return
    show(columns([["RUNNER", "VERSION", "STATE"], *map(_line, runners)]))
    click.echo("* runs by default")


def _check(selector: str, config: Config, as_json: bool) -> int:
    from runparity._base.text import printable
    from runparity._contract.checks import check_runner
    from runparity._engine.engine import Engine
    from runparity._engine.settings import EngineSettings
    from runparity._setup.runners import require_available, resolve_runner
    from runparity._workers.pool import Pool

    pool, checks = Pool(), []
    with Engine(EngineSettings(cache_size=0, moves_artifacts=True), pool) as engine:
        spec = resolve_runner(selector, config, pool)
        require_available(spec, pool)
        for check in check_runner(engine, spec):
            checks.append(check)
            if not as_json:
                line = f"{check.verdict:15}{check.name:22}{check.message[:160]}".rstrip()
                click.echo(printable(f"{line}\n{'':15}{check.advice}" if check.advice else line))
    verdicts = [check.verdict for check in checks]
    is_shown = "ok" in verdicts and "inconclusive" not in verdicts
    status = 1 if "FAILED" in verdicts else 0 if is_shown else 3
    if as_json:
        facts = {"runner": spec.name, "ok": not status, "checks": [c._asdict() for c in checks]}
        click.echo(json.dumps(facts, indent=2))
    else:
        tally = ", ".join(f"{verdicts.count(v)} {v}" for v in dict.fromkeys(verdicts))
        doubt = "could not be judged" if "inconclusive" in verdicts else "executed nothing here"
        outcome = {0: "keeps the contract", 1: "breaks the contract", 3: doubt}
        click.echo(f"{spec.name} {outcome[status]}: {tally}.")
    return status


def _facts(name: str, config: Config, pool: Pool) -> dict[str, Any]:
    from runparity._base.errors import UsageError
    from runparity._setup.runners import runner_as_it_is

    facts = {"name": name, "default": name in config.default_runners}
    try:
        described = pool.describe(runner_as_it_is(name, config, pool))
    except UsageError as error:
        return {**facts, "available": False, "reason": str(error), "version": ""}
    return {
        **facts,
        "available": not described.unavailable,
        "reason": described.unavailable,
        "version": described.version,
        **described.model_dump(
            include={"summary", "versions", "declarations", "recipes", "managed"}
        ),
        "hardware": described.hardware,
        "cached": described.fingerprint is not None,
    }


def _line(facts: dict[str, Any]) -> list[str]:
    state = f"not available: {facts['reason']}"
    if managed := facts.get("managed"):
        state = f"installs {', '.join(map(' '.join, managed.items()))} when it is first named"
    elif facts["available"]:
        execution = facts["declarations"]["execution"]
        state = "available" if execution == "native" else f"available, {execution}"
        if not facts["cached"]:
            state += ", never cached"
        if device := (facts["hardware"] or {}).get("device"):
            state += f": {device}"
    return [facts["name"] + "*" * facts["default"], facts["version"] or "-", state]
