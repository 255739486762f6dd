"""`runparity cache`."""

import contextlib
import json
import re
from collections.abc import Iterable
from pathlib import Path

import click

from runparity._cli.options import json_option, run_options

_ENTRY = re.compile(r"[0-9a-f]{16,}\.(zip|tmp)")


@click.command()
@click.argument("action", type=click.Choice(["info", "clear"]), default="info")
@click.option("--clear", is_flag=True, help="The same as `cache clear`.")
@click.option("--only", type=click.Choice(["artifacts", "releases"]), help="Clear only these.")
@run_options("config")
@json_option
def command(action: str, clear: bool, only: str | None, config: str | None, as_json: bool) -> None:
    """Inspect or clear cached artifacts and releases. RUNPARITY_CACHE_DIR moves them."""
    from runparity._base.sizes import format_size
    from runparity._setup.config import load_config
    from runparity._setup.releases import store
    from runparity._workers.cache import DEFAULT_SIZE, Cache, cache_root

    cache = Cache(load_config(config).cache_size or DEFAULT_SIZE)
    if clear or action == "clear":
        if only != "releases":
            _remove_own(entry.path for entry in cache.entries("*"))
        if only != "artifacts":
            store.clear()
    entries = cache.entries()
    used = sum(entry.size for entry in entries)
    releases = list(store.installed())
    if as_json:
        listed = [{"folder": str(f), "packages": m.versions, "bytes": n} for f, m, n in releases]
        facts = {"folder": str(cache_root()), "entries": len(entries), "bytes": used}
        click.echo(json.dumps({**facts, "limit": cache.size, "releases": listed}))
        return
    click.echo(f"folder   {cache_root()}\nentries  {len(entries):,}")
    click.echo(f"size     {format_size(used)} of {format_size(cache.size)}")
    click.echo(f"releases {len(releases):,}")
    for _, manifest, size in releases:
        packages = ", ".join(f"{name} {version}" for name, version in manifest.versions.items())
        click.echo(f"  {format_size(size):>10}  {packages}")


def _remove_own(files: Iterable[Path]) -> None:
    """RUNPARITY_CACHE_DIR may name a folder that holds other things."""
    for file in files:
        if _ENTRY.fullmatch(file.name):
            file.unlink(missing_ok=True)
            with contextlib.suppress(OSError):
                file.parent.rmdir()
