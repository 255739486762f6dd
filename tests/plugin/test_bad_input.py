"""Each wrong call gets a short message with the place and the cure, and exit status 2."""

import codecs

import pytest

from harness import SCRIPTED, runparity
from runparity import UsageError
from runparity._cases.suites import find_rows
from runparity._setup.config import load_config
from runparity._setup.options import RunOptions
from runparity._setup.runners import require_available, resolve_runners

CASE = "@case\ndef one():\n    pass\n"
HEAD = "from runparity import case\n"
RUNNER = "import runparity\nclass R(runparity.Runner):\n    name = 'r'\n"
METHODS = "    def compile(self, program, folder): ...\n    def load(self, folder): ...\n"


@pytest.fixture(autouse=True)
def _here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["mine.py", "--runner", "iree-cup"], "Did you mean 'iree-cpu'?"),
        (["smok", "--runner", SCRIPTED], "Did you mean 'smoke'?"),
        (["smok", "--runner", SCRIPTED, "-n", "2"], "Did you mean 'smoke'?"),
        (["mine.py", "--dtype", "flaot32"], "Did you mean 'float32'?"),
        (["mine.py", "--case", "once"], "Did you mean 'one'?"),
        (["mine.py", "-k", "other"], "no cell is selected"),
        (["mine.py", "-k", "one and"], "not an expression"),
        (["mine.py", "--baseline", "gone.toml"], "there is no baseline gone.toml"),
        (["--resume"], "no run in runs/"),
    ],
)
def test_wrong_calls(tmp_path, arguments, words):
    (tmp_path / "mine.py").write_text(HEAD + CASE)
    status, output = runparity("run", *arguments, cwd=tmp_path)
    assert (status, words in output, output.count("\n")) == (2, True, 1), output
    assert not (tmp_path / "runs").exists()


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (HEAD + "import nowhere\n" + CASE, "line 2 does not import: .*Install that package"),
        (HEAD + "def (:\n", "line 2 does not import: SyntaxError"),
        (HEAD + CASE + CASE, "duplicate case name 'one'.*mine.py:2 and mine.py:5. Rename"),
        (HEAD + "@case(dtypes=['flaot16'])\ndef f(dtype): ...\n", "line 2: .*'float16'"),
        (HEAD + "@case(dtypes=['fp16'])\ndef f(): ...\n", "takes `dtype`"),
        (HEAD, "declares no case"),
    ],
)
def test_bad_suites(tmp_path, text, words):
    (tmp_path / "mine.py").write_text(text)
    with pytest.raises(UsageError, match=words):
        find_rows(["mine.py"])


def test_ids_do_not_depend_on_how_a_file_is_named(tmp_path):
    (tmp_path / "kit").mkdir()
    (tmp_path / "kit/__init__.py").write_text("")
    (tmp_path / "kit/script.py").write_text("raise SystemExit")
    (tmp_path / "kit/_shared.py").write_text("")
    (tmp_path / "kit/a.py").write_text(HEAD + "from . import _shared\n" + CASE)
    for argument in ("kit", "kit/a.py", ".", str(tmp_path / "kit/a.py")):
        assert [row.id for row in find_rows([argument])[0]] == ["kit/one-native"]


@pytest.mark.parametrize(
    ("text", "selector", "words"),
    [
        (RUNNER + METHODS.partition("\n")[0], "r.py:R", "no `load` method. Add: def load"),
        (RUNNER + METHODS.replace(", folder)", ")"), "r.py:R", "`compile` has other parameters"),
        (RUNNER.replace("name", "title") + METHODS, "r.py:R", "needs a name"),
        (RUNNER + METHODS, "r.py:Q", "unknown class 'Q'. Choose from: R"),
        (RUNNER + METHODS, "r.py", "names no class"),
        ("class R: ...", "r.py:R", "Derive it from runparity.Runner"),
        ("import os\nos.abort()", "r.py:R", "SIGABRT"),
        (RUNNER + METHODS + "    packages = ['kit']", "r.py:R", "Run: pip install kit"),
    ],
)
def test_bad_runners(tmp_path, shared_pool, text, selector, words):
    (tmp_path / "r.py").write_text(text)
    with pytest.raises(UsageError, match=words):
        require_available(resolve_runners([selector], load_config(), shared_pool)[0], shared_pool)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (
            "cell_timout = 3",
            "runparity.toml: unknown key 'cell_timout'. Did you mean 'cell_timeout'",
        ),
        ("runners = ['iree-cpu']", "default_runners"),
        ("[runners.mine]\nusing = 'iree-cpu'", "runners.mine: unknown key 'using'"),
        ("memory_limit = 'much'", "as in 4GB"),
        ("cell_timeout = ", "not valid TOML"),
    ],
)
def test_bad_config(tmp_path, text, words):
    (tmp_path / "runparity.toml").write_text(text)
    with pytest.raises(UsageError, match=words):
        load_config()


@pytest.mark.parametrize(
    ("name", "data"),
    [
        (
            "runparity.toml",
            codecs.BOM_UTF8 + b"Cell-Timeout = 7\r\n[Runners.a]\r\nUSE = 'TVM-LLVM'\r\n",
        ),
        ("pyproject.toml", b"[tool.runparity]\ncell_timeout = 7\nrunners.a.use = 'tvm-llvm'\n"),
    ],
)
def test_config_as_people_write_it(tmp_path, shared_pool, name, data):
    (tmp_path / name).write_bytes(data)
    config = load_config()
    (spec,) = resolve_runners(["A"], config, shared_pool)
    assert (config.cell_timeout, spec.name, spec.target.endswith(":TvmLlvm")) == (7, "a", True)


@pytest.mark.parametrize(
    "options",
    [
        {"shard": "0/2"},
        {"shard": "3/2"},
        {"repeat": 0},
        {"vectors": ["hug"]},
        {"cell_timeout": -1.0},
    ],
)
def test_bad_options(options):
    with pytest.raises(UsageError, match=r"--|Did you mean"):
        RunOptions(**options)
