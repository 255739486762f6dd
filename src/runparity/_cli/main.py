"""The `runparity` command."""

import pkgutil
from importlib import import_module
from typing import Any

import click

from runparity._cli import commands
from runparity._errors import UsageError, unknown


class _WrongCall(click.ClickException):
    exit_code = 2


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
            raise _WrongCall(str(error)) from None


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="runparity")
def main() -> None:
    """Check that ML runtimes compute what PyTorch computes."""
