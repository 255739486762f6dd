"""NAME@VERSION, on small wheels."""

import json
import shutil
import venv
from contextlib import closing
from pathlib import Path

import pytest
from click.testing import CliRunner

from runparity import UsageError
from runparity._cases.suites import find_rows
from runparity._cli.main import main
from runparity._engine.engine import Engine
from runparity._engine.settings import EngineSettings
from runparity._jobs import job_for
from runparity._setup.config import load_config
from runparity._setup.releases import store
from runparity._setup.releases.pip import Pip
from runparity._setup.runners import resolve_runner, resolve_runners, runner_as_it_is
from runparity._workers.pool import Pool

LIGHT_RUNNER = """
import runparity

class R(runparity.Runner):
    name, packages = "r", [{package!r}]
    compile = load = lambda *_: None
"""


@pytest.fixture
def resolve(pool):
    return lambda selector, config=None: resolve_runner(selector, load_config(config), pool)


@pytest.fixture
def evaluate(pool, toy_cases):
    def call(spec, case="add_one"):
        (row,) = [row for row in find_rows([toy_cases])[0] if row.case == case]
        with Engine(EngineSettings(), pool) as engine:
            return engine.evaluate(job_for(row), spec)

    return call


def leftovers():
    return [path.name for path in store.releases_folder().iterdir() if path.name != "locks"]


def test_releases_are_columns_and_are_installed_once(wheels, resolve, evaluate, toy, tmp_path):
    wheels.toy("1.0", 1)
    wheels.toy("2.0", 2)
    config = tmp_path / "runparity.toml"
    config.write_text(f"[runners.mine]\nuse = '{toy()}'\n[runners.held]\nuse = '{toy()}@1.0'\n")

    old, new = evaluate(resolve(f"{toy()}@1.0")), evaluate(resolve("mine@2.0", config))

    assert (old.cell.runner, old.environment.version, old.cell.status) == ("toy@1.0", "1.0", "pass")
    assert (new.cell.runner, new.environment.version) == ("mine@2.0", "2.0")
    assert (new.cell.status, new.environment.selector) == ("mismatch", "mine@2.0")

    shutil.rmtree(wheels.folder)
    held = evaluate(resolve("held", config))
    assert (held.cell.runner, held.environment.version) == ("held", "1.0")

    listed = json.loads(CliRunner().invoke(main, ["cache", "--json"]).stdout)["releases"]
    assert [release["packages"] for release in listed] == [{"toyrt": "1.0"}, {"toyrt": "2.0"}]
    assert "releases 2" in CliRunner().invoke(main, ["cache", "clear", "--only=artifacts"]).stdout
    assert "releases 0" in CliRunner().invoke(main, ["cache", "clear"]).stdout


def test_a_runner_installs_its_managed_release_when_named(wheels, evaluate, toy, pool):
    wheels.toy("1.0", 1)
    wheels.toy("2.0", 2)
    wheels.toy("3.0rc1", 3)
    name, config = toy("Managed"), load_config(None)
    assert pool.describe(runner_as_it_is(name, config, pool)).managed == {"toyrt": "1.0"}
    assert not store.releases_folder().exists()

    (managed,), (newest,) = (resolve_runners([name], config, pool, flag) for flag in (False, True))
    assert [evaluate(spec).environment.version for spec in (managed, newest)] == ["1.0", "2.0"]
    assert (newest.name, newest.selector) == ("toy", f"{name}@2.0")
    assert runner_as_it_is(name, config, pool).path == managed.path


@pytest.mark.slow
def test_a_rebuilt_wheel_of_the_same_version_is_noticed(wheels, resolve, evaluate, toy, pool):
    wheels.toy("1.0", 1)
    assert evaluate(resolve(f"{toy()}@1.0")).cell.status == "pass"
    wheels.toy("1.0", 2)
    pool._descriptions.clear()  # As in a new process.
    assert evaluate(resolve(f"{toy()}@1.0")).cell.status == "mismatch"


@pytest.mark.slow
def test_companions_match_and_what_is_there_is_borrowed(wheels, resolve, evaluate, toy):
    wheels.toy("1.1", 1, requires=["toyffi>=0.2", "extra-part", "torch", "absent; os_name == 'x'"])
    wheels.add("extra-part", "3.0", "")
    for version in ("1.0", "1.1", "1.2"):
        wheels.add("toyrt-runtime", version, "")
    for version in ("0.1", "0.2", "0.3"):
        wheels.add("toyffi", version, "")

    spec = resolve(f"{toy('Paired')}@1.1")

    expected = {"toyrt": "1.1", "toyrt-runtime": "1.1", "toyffi": "0.2", "extra-part": "3.0"}
    assert store.read_manifest(Path(spec.path[0])).versions == expected
    assert expected.items() < evaluate(spec).environment.versions.items()


@pytest.mark.slow
def test_a_lower_bound_that_does_not_start_gives_way(wheels, resolve, evaluate, toy):
    wheels.toy("1.1", 1, requires=["toyffi>=0.1"])
    wheels.add("toyrt-runtime", "1.1", "")
    wheels.add("toyffi", "0.1", "raise ImportError('too old')")
    wheels.add("toyffi", "0.2", "")
    outcome = evaluate(resolve(f"{toy('Paired')}@1.1"))
    assert (outcome.cell.status, outcome.environment.versions["toyffi"]) == ("pass", "0.2")


@pytest.mark.slow
def test_a_binary_that_needs_its_own_torch_gets_it(wheels, resolve, pool, toy):
    """The wheel of torch holds only metadata, and the linker's complaint is acted out."""
    wheels.toy("1.1", 1, requires=["torch>=2.1.0a0"])
    wheels.add("toyrt-runtime", "1.1", "")
    wheels.add("torch", "2.1.0")
    check = "from importlib.metadata import version\nassert version('torch') == '2.1.0', "
    wheels.add("toyffi", "0.1", f"{check}'undefined symbol: _ZN3c10'")
    assert pool.describe(resolve(f"{toy('Paired')}@1.1")).versions["torch"] == "2.1.0"


def test_a_python_of_its_own_needs_no_pip(wheels, toy, tmp_path):
    wheels.toy("1.0", 1, requires=["packaging"])
    wheels.add("packaging", "1.0", "")
    venv.create(tmp_path / "own")
    config = tmp_path / "runparity.toml"
    (tmp_path / "light.py").write_text(LIGHT_RUNNER.format(package="toyrt"))
    config.write_text("[runners.own]\nuse = 'light.py:R'\npython = 'own/bin/python'\n")
    with closing(Pool()) as pool:
        spec = resolve_runner("own@1.0", load_config(config), pool)
        assert pool.describe(spec).versions == {"toyrt": "1.0", "packaging": "1.0"}


def test_a_failed_install_names_the_cause_and_leaves_nothing(wheels, resolve, toy):
    wheels.toy("1.0", 1, requires=["absent>=2"])
    with pytest.raises(UsageError, match=r"toyrt 1\.0 does not install: .*absent>=2"):
        resolve(f"{toy()}@1.0")
    assert leftovers() == []


def test_an_interrupted_install_leaves_nothing(wheels, resolve, toy, monkeypatch):
    def interrupted(_pip, _package, _version, target, *_):
        (target / "toyrt").mkdir(parents=True)
        raise KeyboardInterrupt

    monkeypatch.setattr(Pip, "install", interrupted)
    with pytest.raises(KeyboardInterrupt):
        resolve(f"{toy()}@1.0")
    assert leftovers() == []


def test_another_torch_exports_again_with_the_same_weights(wheels, resolve, evaluate, toy, pool):
    """The wheel holds only metadata, so the worker takes the installed torch for another."""
    wheels.add("torch", "2.1.0")
    spec = resolve(f"{toy('Graph')}@2.1.0")

    outcome = evaluate(spec, "other_weights_in_each_process")

    assert (outcome.cell.status, outcome.environment.version) == ("pass", "2.1.0"), outcome.log
    assert outcome.cell.notes == ["exported again under torch 2.1.0"]
    assert not pool.describe(spec).packs


def test_the_same_torch_reads_the_saved_program(resolve, evaluate, toy):
    cell = evaluate(resolve(toy("Graph")), "other_weights_in_each_process").cell
    assert (cell.status, "got a saved and reloaded export" in cell.notes[0]) == ("pass", True)


def test_a_host_without_the_release_runs_no_other(resolve, pool, toy, tmp_path):
    """This is what a gateway is sent."""
    spec = resolve(toy("Graph"))
    spec.path = [str(tmp_path / "torch-2.1.0-0123456789ab.release")]
    assert "torch-2.1.0 is not installed for" in pool.describe(spec).unavailable


def test_a_source_tree_is_not_taken_for_the_wheel_that_it_hides(resolve, pool, toy, tmp_path):
    (tmp_path / "tomlkit").mkdir()
    (tmp_path / "tomlkit/__init__.py").touch()
    (tmp_path / "hidden.py").write_text(LIGHT_RUNNER.format(package="tomlkit"))
    spec = resolve(f"{tmp_path / 'hidden.py'}:R")
    assert pool.describe(spec).version[0].isdigit()
    assert pool.describe(spec.model_copy(update={"path": [str(tmp_path)]})).version == "unknown"


def test_wrong_selectors(resolve, toy):
    with pytest.raises(UsageError, match="'latest' is not a version"):
        resolve("torch-eager@latest")
    with pytest.raises(UsageError, match="does not say which package"):
        resolve(f"{toy('Undeclared')}@1.0")
