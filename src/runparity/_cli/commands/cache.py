"""`runparity cache`."""

import json

import click

from runparity._cli.options import json_option, run_options


@click.command()
@click.argument("action", type=click.Choice(["info", "clear"]), default="info")
@click.option("--clear", is_flag=True, help="The same as `cache clear`.")
@run_options("config")
@json_option
def command(action: str, clear: bool, config: str | None, as_json: bool) -> None:
    """Inspect or clear the cache of compiled artifacts. RUNPARITY_CACHE_DIR moves it."""
    from runparity._config import load_config
    from runparity._engine.cache import DEFAULT_SIZE, Cache, cache_root
    from runparity._sizes import format_size

    cache = Cache(load_config(config).cache_size or DEFAULT_SIZE)
    if clear or action == "clear":
        cache.clear()
    entries = cache.entries()
    used = sum(entry.size for entry in entries)
    if as_json:
        facts = {"folder": str(cache_root()), "entries": len(entries), "bytes": used}
        click.echo(json.dumps({**facts, "limit": cache.size}))
        return
    click.echo(f"folder   {cache_root()}\nentries  {len(entries):,}")
    click.echo(f"size     {format_size(used)} of {format_size(cache.size)}")
