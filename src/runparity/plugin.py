"""The pytest plug-in. Turn it on with `pytest_plugins = ["runparity.plugin"]`, or with -p."""

from typing import Any

import pytest

from runparity._base.errors import UsageError
from runparity._setup.options import OPTIONS


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("runparity", "conformance of runtimes to PyTorch")
    for option in OPTIONS:
        form: dict[str, Any] = {"action": "store_true"}
        if option.metavar:
            form = {"metavar": option.metavar, "type": option.type}
        if option.many:
            form |= {"action": "append", "default": []}
        group.addoption(option.flag, dest=f"runparity_{option.name}", help=option.help, **form)


def pytest_configure(config: pytest.Config) -> None:
    from runparity._pytest.setup import set_up

    # --tx alone would otherwise run everything here, in silence.
    if config.getoption("tx", None) and config.getoption("dist") == "no":
        config.option.dist = "no" if hasattr(config, "workerinput") else "load"
    try:
        set_up(config)
    except UsageError as error:
        raise pytest.UsageError(str(error)) from None
