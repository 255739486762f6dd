"""The rules of the architecture."""

import ast
import re
import subprocess
import sys
import tomllib

import pytest

import runparity
from harness import ROOT

PLUGINS = ("suites", "runners", "references", "reports")
CORE = sorted((ROOT / "src/runparity").rglob("*.py"))
TOOLCHAINS = {"coremltools", "executorch", "iree", "tvm"}


def imports(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from ((alias.name, "", 0) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from ((node.module or "", alias.name, node.level) for alias in node.names)


def modules_after(code):
    script = f"import atexit, sys\natexit.register(lambda: print(*sys.modules))\n{code}"
    done = subprocess.run([sys.executable, "-c", script], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout, set(done.stdout.splitlines()[-1].split())


@pytest.mark.parametrize("plugin", PLUGINS)
def test_plugins_import_only_the_public_api_and_themselves(plugin):
    for path in (ROOT / plugin).rglob("*.py"):
        depth = len(path.relative_to(ROOT / plugin).parts)
        for module, name, level in imports(path):
            assert level <= depth, path
            if not level and module.partition(".")[0] in ("runparity", *PLUGINS):
                assert module == "runparity", path
                assert name in ("", *runparity.__all__), path


def test_the_core_imports_no_plugin_and_names_no_runtime():
    for path in CORE:
        for module, name, _ in imports(path):
            assert not re.match(rf"(runparity\.)?({'|'.join(PLUGINS)})\b", f"{module}.{name}"), path
        if "_cli" not in path.parts:
            assert not re.search(
                r"(?i)core ?ml|executorch|\biree\b|\btvm\b|xnnpack", path.read_text()
            ), path


def test_every_package_is_in_the_wheel():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    folders = {path.parent.relative_to(ROOT / "src").parts for path in CORE}
    for plugin in PLUGINS:
        folders |= {
            ("runparity", *p.parent.relative_to(ROOT).parts) for p in (ROOT / plugin).rglob("*.py")
        }
    assert sorted(listed) == sorted(map(".".join, folders))


def test_help_and_adapters_import_no_torch():
    _, modules = modules_after(
        "from importlib.metadata import entry_points\n"
        "[point.load() for point in entry_points(group='runparity.runners')]\n"
        "from runparity._cli.main import main\nmain(['--help'])"
    )
    assert not modules & {"torch", "pytest", *TOOLCHAINS}


def test_pytest_collects_the_suites_without_a_toolchain():
    output, modules = modules_after(
        "import pytest\nsys.exit(pytest.main(['suites', '--collect-only', '-q', '-k', 'mlp']))"
    )
    assert "suites/smoke.py::smoke/mlp-float32-iree-cpu" in output
    assert not modules & {"suites", "runparity.suites.opinfo", *TOOLCHAINS}
