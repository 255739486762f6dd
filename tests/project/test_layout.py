"""The rules of the architecture."""

import ast
import re
import shutil
import subprocess
import sys
import zipfile

import pytest

import runparity
from harness import ROOT
from runparity import kit

PLUGINS = ("suites", "runners", "references", "reports")
CORE = sorted((ROOT / "src/runparity").rglob("*.py"))
TOOLCHAINS = {"coremltools", "executorch", "iree", "tvm", "onnxruntime", "openvino", "coreai"}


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
    public = {"runparity": [*runparity.__all__, "kit"]}
    public["runparity.kit.torch_internals"] = kit.torch_internals.__all__
    if plugin == "runners":
        public["runparity.kit"] = kit.__all__
        public["runparity.kit.programs"] = [name for name in vars(kit.programs) if name[0] != "_"]
    for path in (ROOT / plugin).rglob("*.py"):
        depth = len(path.relative_to(ROOT / plugin).parts)
        for module, name, level in imports(path):
            assert level <= depth, path
            if not level and module.partition(".")[0] in ("runparity", *PLUGINS):
                assert module in public, path
                assert name in ("", *public[module]), path


def test_only_two_files_use_the_private_names_of_torch():
    private = re.compile(r"torch(?!\.ops\.)(\.\w+)*\._[a-zA-Z]|.*\._schema$")
    plugins = (path for plugin in PLUGINS for path in (ROOT / plugin).rglob("*.py"))
    for path in {*CORE, *plugins} - {*(ROOT / "src/runparity/_base").glob("torch_*.py")}:
        nodes = ast.walk(ast.parse(path.read_text()))
        used = [ast.unparse(node) for node in nodes if isinstance(node, ast.Attribute)]
        used += [f"{module}.{name}" for module, name, _ in imports(path)]
        assert not list(filter(private.match, used)), path


def test_every_name_of_the_kit_loads_and_is_documented():
    page = (ROOT / "docs/reference/python-api.md").read_text()
    for name in kit.__all__:
        assert getattr(kit, name) is not None
        assert re.search(rf"`(kit\.)?{name}\b", page), name


def test_the_core_imports_no_plugin_and_names_no_runtime():
    for path in CORE:
        for module, name, _ in imports(path):
            assert not re.match(rf"(runparity\.)?({'|'.join(PLUGINS)})\b", f"{module}.{name}"), path
        if "_cli" not in path.parts:
            assert not re.search(
                r"(?i)core ?ml|executorch|\biree\b|\btvm\b|xnnpack", path.read_text()
            ), path


def test_the_wheel_holds_every_source_and_data_file(tmp_path):
    folders = {"src/runparity": "runparity", **{name: f"runparity/{name}" for name in PLUGINS}}
    expected, source = set(), tmp_path / "source"
    for folder, package in folders.items():
        litter = shutil.ignore_patterns("__pycache__", ".*")
        copy = shutil.copytree(ROOT / folder, source / folder, ignore=litter)
        expected |= {f"{package}/{p.relative_to(copy)}" for p in copy.rglob("*") if p.is_file()}
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    build = "from setuptools.build_meta import build_wheel; build_wheel('dist')"
    done = subprocess.run([sys.executable, "-c", build], cwd=source, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    (wheel,) = source.glob("dist/*.whl")
    with zipfile.ZipFile(wheel) as archive:
        assert {name for name in archive.namelist() if ".dist-info/" not in name} == expected


def test_help_the_kit_and_adapters_import_no_torch():
    _, modules = modules_after(
        "import runparity.kit\n"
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
