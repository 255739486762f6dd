"""`runparity certify`."""

from __future__ import annotations

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from runparity._cli.options import json_option, run_options

if TYPE_CHECKING:
    from runparity._certify.certificate import Certificate

CONFORMANT, NOT_CONFORMANT, NO_VERDICT = 0, 1, 3

_PATH = click.Path(path_type=Path)


@click.command()
@click.option("--profile", metavar="P", required=True, help="NAME, NAME@VERSION or a folder.")
@click.option("--runner", "selector", metavar="R", required=True, help="As for `run`.")
@click.option("--out", metavar="DIR", type=_PATH, required=True, help="The bundle's folder.")
@click.option("--waivers", metavar="FILE", type=_PATH, help="Admitted failures, with reasons.")
@click.option("--key", metavar="KEY", type=_PATH, help="Sign with this private key.")
@click.option("--resume", is_flag=True, help="Run only what --out lacks, and issue it again.")
@click.option("--overwrite", is_flag=True, help="Replace the bundle in --out.")
@run_options("config", "cell_timeout", "memory_limit")
@json_option
def command(as_json: bool, out: Path, **given: Any) -> None:
    """Run a profile three times, and write a certificate with its evidence.

    Exits 0 if conformant, with or without waivers; 1 if not; 3 if a row has no verdict.
    """
    import signal

    from runparity._base.imports import import_export

    import_export()
    from runparity._base.text import show
    from runparity._certify import text
    from runparity._certify.certify import Unfinished

    handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        certificate = _certify(out.expanduser(), **given)
    except (Unfinished, KeyboardInterrupt) as stop:
        faults = stop.faults if isinstance(stop, Unfinished) else []
        for line in [*faults, f"No verdict yet. Add --resume to finish {out}."]:
            click.echo(text.one_line(line), err=True)
        if as_json:
            click.echo(json.dumps({"verdict": None, "unfinished": faults}, indent=2))
        raise SystemExit(NO_VERDICT) from None
    finally:
        signal.signal(signal.SIGTERM, handler)
    if as_json:
        click.echo(json.dumps(text.as_json(certificate), indent=2))
    else:
        show(text.as_lines(certificate))
        signed = "signed" if certificate.signer else "not signed"
        click.echo(f"The bundle is {signed}. Report: {out / 'certificate.html'}, and as PDF.")
    if any(row.state == "inconclusive" for row in certificate.rows):
        raise SystemExit(NO_VERDICT)
    raise SystemExit(NOT_CONFORMANT if certificate.verdict == "not conformant" else CONFORMANT)


def _certify(
    out: Path,
    profile: str,
    selector: str,
    waivers: Path | None,
    key: Path | None,
    resume: bool,
    overwrite: bool,
    **given: Any,
) -> Certificate:
    from contextlib import closing

    from runparity._certify.bundle import Bundle
    from runparity._certify.certify import Unfinished, certify
    from runparity._certify.engine import ProfileEngine
    from runparity._certify.profile import load_profile, locate_profile
    from runparity._certify.signing import PrivateKey
    from runparity._certify.waivers import read_waivers
    from runparity._setup.config import load_config
    from runparity._setup.options import RunOptions
    from runparity._setup.runners import require_available, resolve_runner
    from runparity._setup.settings import engine_settings
    from runparity._terminal.progress import Display
    from runparity._workers.pool import Pool

    options = RunOptions(**given)
    config = load_config(options.config)
    settings = engine_settings(options, config.model_copy(update={"tolerances": None}))
    frozen = load_profile(locate_profile(profile))
    bundle = Bundle(out, frozen, resume=resume, overwrite=overwrite)
    signing_key = PrivateKey(key) if key else None
    with closing(Pool()) as pool:
        spec = resolve_runner(selector, config, pool)
        admitted = read_waivers(waivers, frozen, spec.name) if waivers else []
        if (described := pool.describe(spec)).is_lost:
            raise Unfinished([f"{spec.name}: {described.unavailable}"])
        require_available(spec, pool)
        with (
            closing(ProfileEngine(frozen, spec, settings, pool)) as engine,
            closing(Display()) as display,
        ):
            return certify(engine, bundle, admitted, signing_key, display)
