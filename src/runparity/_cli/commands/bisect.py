"""`runparity bisect`."""

import contextlib
import json
import sys
import traceback
from collections.abc import Iterator
from typing import Any

import click

from runparity._base.errors import UsageError
from runparity._cli.options import json_option, target_options

# git takes any status from 1 to 127 but 125 for a bad commit, and stops at the others.
_STOP_GIT = 128
_FOR_RELEASES = ("old", "new", "package", "find_links", "pre")
_FOR_GIT = ("symptom", "find_fix")


class _Bisect(click.Command):
    """Under --git-step, no mistake of the caller's or ours may pass for a verdict."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        with _stopping_git("--git-step" in args):
            return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        with _stopping_git(ctx.params["git_step"]):
            return super().invoke(ctx)


@contextlib.contextmanager
def _stopping_git(is_step: bool) -> Iterator[None]:
    try:
        yield
    except (Exception, KeyboardInterrupt) as error:
        if not is_step or isinstance(error, click.exceptions.Exit):
            raise
        from runparity._base.files import full_disk

        if full := full_disk(error):
            click.echo(f"Error: {full}", err=True)
        elif isinstance(error, click.ClickException):
            error.show()
        elif isinstance(error, UsageError):
            click.echo(f"Error: {error}", err=True)
        elif isinstance(error, Exception):
            traceback.print_exc()
        sys.exit(_STOP_GIT)


@click.command(cls=_Bisect)
@target_options
@click.option("--good", "--old", "old", metavar="VERSION", help="One end of the range.")
@click.option("--bad", "--new", "new", metavar="VERSION", help="The other end.")
@click.option("--package", metavar="NAME", help="Vary this, not the runner's main package.")
@click.option("--find-links", metavar="DIR", multiple=True, help="Take wheels from here.")
@click.option("--pre", is_flag=True, help="Try pre-releases too.")
@click.option(
    "--repeat",
    metavar="N",
    type=click.IntRange(1),
    help="How often an outcome must show to be believed. Default: 5, or 2 with --git-step.",
)
@click.option("--git-step", is_flag=True, help="Judge the present build, for `git bisect run`.")
@click.option("--symptom", metavar="STATUS", help="The failure that --git-step follows.")
@click.option("--find-fix", is_flag=True, help="With --git-step: 0 for the failure, 1 for a pass.")
@json_option
def command(git_step: bool, repeat: int | None, as_json: bool, **given: Any) -> None:
    """Find the first release at which one cell's outcome changes.

    Exits with 0 for an answer, and with 1 if the ends agree or are flaky. With --git-step it
    exits with 0 for good, 1 for the same failure, and 125 where it cannot tell.
    """
    for name in _FOR_RELEASES if git_step else _FOR_GIT:
        if given.pop(name):
            problem = "does not go with" if git_step else "needs"
            raise UsageError(f"--{name.replace('_', '-')} {problem} --git-step.")
    # What a case prints must not spoil the JSON.
    with contextlib.redirect_stdout(sys.stderr):
        status, facts, text = _step(repeat or 2, **given) if git_step else _search(repeat, **given)
    click.echo(json.dumps(facts, indent=2) if as_json else text)
    sys.exit(status)


def _search(repeat: int | None, source: str, keyword: str, **given: Any) -> tuple[int, Any, str]:
    from runparity._base.text import printable
    from runparity._setup.options import RunOptions
    from runparity._setup.releases.pip import as_version
    from runparity._setup.releases.pool import SharingPool
    from runparity._triage.bisect_releases import Search, bisect_releases
    from runparity._triage.bisect_text import as_json, as_text
    from runparity._triage.target import find_target

    written = given.pop("old"), given.pop("new")
    if not all(written):
        raise UsageError("give both ends, as in --good 3.9.0 --bad 3.14.0, or use --git-step.")
    old, new = map(as_version, written)
    if old is None or new is None:
        raise UsageError(
            f"{written[old is not None]!r} is not a version, such as 3.9.0. "
            "To search commits, use --git-step."
        )
    search = Search((old, new), given.pop("package"), given.pop("find_links"), given.pop("pre"))
    search.repeats = repeat or search.repeats
    target = find_target(source, keyword, RunOptions(**given))
    with contextlib.closing(SharingPool()) as pool:
        found = bisect_releases(target, search, pool, lambda s: click.echo(printable(s), err=True))
    return int(found.verdict not in ("found", "range")), as_json(found), as_text(found)


def _step(
    repeat: int, source: str, keyword: str, symptom: str | None, find_fix: bool, **given: Any
) -> tuple[int, Any, str]:
    from runparity._base.text import printable
    from runparity._setup.options import RunOptions
    from runparity._triage.bisect_git import BAD, CANNOT_TELL, GOOD, git_step
    from runparity._triage.target import find_target
    from runparity._workers.pool import Pool

    try:
        target = find_target(source, keyword, RunOptions(**given))
        with contextlib.closing(Pool()) as pool:
            status, reason = git_step(target, symptom, repeat, pool)
    except UsageError as error:
        if error.__cause__ is None:
            raise
        # The file of cases does not import, perhaps because this commit's toolchain does not.
        status, reason = CANNOT_TELL, str(error)
    verdict = {GOOD: "good", BAD: "bad", CANNOT_TELL: "cannot tell"}[status]
    if find_fix:
        status = {GOOD: BAD, BAD: GOOD}.get(status, status)
    facts = {"verdict": verdict, "exit_status": status, "outcome": reason}
    return status, facts, printable(f"{verdict}: {reason}")
