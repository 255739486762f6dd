"""The `runparity` command."""

import contextlib
import os
import pkgutil
import sys
from importlib import import_module
from typing import Any

import click

from runparity._base.errors import HarnessFault, UsageError, unknown
from runparity._cli import commands

_INCOMPLETE = 3


class _WrongCall(click.ClickException):
    exit_code = 2


class _NoVerdict(click.ClickException):
    exit_code = _INCOMPLETE


class _Commands(click.Group):
    """Loads a command's module only when it is called."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(module.name for module in pkgutil.iter_modules(commands.__path__))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command:
        if cmd_name not in self.list_commands(ctx):
            raise _WrongCall(unknown("command", cmd_name, self.list_commands(ctx)))
        command: click.Command = import_module(f"{commands.__name__}.{cmd_name}").command
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except UsageError as error:
            raise _full_disk(error) or _WrongCall(str(error)) from None
        except HarnessFault as fault:
            raise _NoVerdict(str(fault)) from None

    def main(self, *arguments: Any, **options: Any) -> Any:
        try:
            return super().main(*arguments, **options)
        except Exception as error:
            if (full := _full_disk(error)) is None:
                raise
            with contextlib.suppress(OSError):
                click.echo(f"Error: {full}", err=True)
            _drop_unwritable_output()
            sys.exit(_INCOMPLETE)


def _full_disk(error: Exception) -> Exception | None:
    from runparity._base.files import full_disk  # It imports pydantic, which --help does not need.

    return full_disk(error)


def _drop_unwritable_output() -> None:
    """Python would try it again at exit, print that error, and change the exit status."""
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="runparity")
def main() -> None:
    """Check that ML runtimes compute what PyTorch computes."""
