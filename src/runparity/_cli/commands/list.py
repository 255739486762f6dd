"""`runparity list`."""

import json
from typing import Any

import click

from runparity._cli.options import json_option, keyword_option, run_options


@click.command()
@click.argument("suites", metavar="[SUITE_OR_FILE]...", nargs=-1)
@run_options("case", "dtype", "op", "tag", "config")
@keyword_option
@json_option
def command(suites: tuple[str, ...], keyword: str, as_json: bool, **given: Any) -> None:
    """Show the cases of suites. By default, of all but the optional ones."""
    import contextlib
    import sys

    from runparity._base.text import columns, counted, show
    from runparity._cases.suites import find_rows, registered_suites
    from runparity._setup.config import load_config
    from runparity._setup.options import RunOptions
    from runparity._setup.selection import matches_keyword, select_rows, using_operators

    options = RunOptions(**given)
    config = load_config(options.config)
    usual = [name for name in registered_suites() if name not in config.optional_suites]
    # What a suite prints must not end up in the JSON.
    with contextlib.redirect_stdout(sys.stderr):
        found, _ = find_rows(suites or sorted(usual), config.optional_suites)
        rows = select_rows(found, options, optional_tags=())
        rows = [row for row in rows if matches_keyword(keyword, [row.id, *row.definition.tags])]
        rows = using_operators(rows, options.op) if options.op else rows
    cases: dict[str, dict[str, Any]] = {}
    for row in rows:
        facts = {"suite": row.suite, "case": row.case, "dtypes": [], "tags": row.definition.tags}
        cases.setdefault(f"{row.suite}/{row.case}", facts)["dtypes"].append(row.dtype)
    if as_json:
        click.echo(json.dumps(list(cases.values()), indent=2))
        return
    table = [[name, " ".join(c["dtypes"]), " ".join(c["tags"])] for name, c in cases.items()]
    show(columns([["CASE", "DTYPES", "TAGS"], *table]))
    click.echo(f"{counted(len(cases), 'case')}, {counted(len(rows), 'row')}.")
