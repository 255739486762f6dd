"""A script's `build` for a runner without bare calls. It holds no secret, address or path."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from runparity._workers.specs import RunnerSpec

# The script's exit status where it can show neither the defect nor its absence, as for git bisect.
CANNOT_TELL = 125
_OPTIONS, _DEVICE = "RUNNER_OPTIONS", "RUNNER_DEVICE"


class RunnerCalls:
    """`shown` is what the runner's `describe` gives. The other options come from a variable."""

    def __init__(self, spec: RunnerSpec, shown: Mapping[str, Any]) -> None:
        self._spec = spec
        self._public = {k: v for k, v in spec.options.items() if k in shown and shown[k] == v}
        hidden = {k: v for k, v in spec.options.items() if k not in self._public}
        self.variables: dict[str, str] = {}
        # What to put in each variable.
        self.needs: dict[str, str] = {}
        if hidden:
            self.variables[_OPTIONS] = json.dumps(hidden)
            self.needs[_OPTIONS] = f"a JSON object of the runner's options {', '.join(hidden)}"
        if spec.device:
            self.variables[_DEVICE] = json.dumps(spec.device)
            self.needs[_DEVICE] = "a JSON object of the device's table, with its name"
        self._module, _, self._class = spec.target.rpartition(":")
        # Where Python must look for the runner.
        self.folders: list[str] = []
        if self._module.endswith(".py"):
            file = Path(self._module)
            in_package = file.with_name("__init__.py").exists()
            self.folders = [str(file.parents[in_package])]
            self._module = f"{file.parent.name}.{file.stem}" if in_package else file.stem

    def text(self, recipe: str, *, needs_module: bool) -> str:
        lines = ["import importlib", "import pathlib", "import tempfile"]
        lines += ["import json", "import os"] if self.needs else []
        lines.append("def build(program):")
        for variable, content in self.needs.items():
            lines += [
                f"    if {variable!r} not in os.environ:",
                f"        print({f'Set {variable} to {content}.'!r})",
                f"        sys.exit({CANNOT_TELL})",
            ]
        options = [f"**{self._public!r}"] if self._public else []
        options += [f"**{_read(_OPTIONS)}"] if _OPTIONS in self.needs else []
        made = f"importlib.import_module({self._module!r}).{self._class}({', '.join(options)})"
        lines.append(f"    runner = {made}")
        lines += [f"    runner.attach({_read(_DEVICE)})"] if self._spec.device else []
        lines += [f"    runner.recipe = {recipe!r}"] if recipe else []
        lines += ["    runner.module = Model()"] if needs_module else []
        lines += [
            "    folder = pathlib.Path(tempfile.mkdtemp())",
            "    runner.compile(program, folder)",
            "    run = runner.load(folder)",
            "    return lambda *inputs: [y] if torch.is_tensor(y := run(*inputs)) else y",
        ]
        return "\n".join(lines)


def _read(variable: str) -> str:
    return f"json.loads(os.environ[{variable!r}])"
