import importlib
import itertools
import json
import os
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from engine.data.scripts import scripted
from harness import PACKING, SCRIPTED, SCRIPTED_FILE, job_of, runparity, spec_of
from runparity import Rng, Runner
from runparity._base.imports import import_file
from runparity._service.fingerprint import fingerprint
from runparity._workers.cache import Cache

X = torch.arange(6.0).reshape(2, 3)
KEY = "ab" * 32


@pytest.fixture(autouse=True)
def _own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("RUNPARITY_CACHE_DIR", str(tmp_path / "cache"))


@pytest.fixture
def evaluate(make_engine, tmp_path):
    """Returns the cell, and what the runner was asked to do for it."""

    def once(fault, target=PACKING, **settings):
        diary = tmp_path / "diary"
        diary.write_text("")
        spec = spec_of(target, diary=str(diary))
        cell = make_engine(**settings).evaluate(job_of(lambda: scripted(fault)), spec).cell
        return cell, {line.split()[0] for line in diary.read_text().splitlines()}

    return once


def test_a_cached_cell_still_executes(evaluate):
    assert evaluate("undelegated")[1] == {"compile", "load"}
    cell, work = evaluate("undelegated")
    assert (cell.status, cell.cached, cell.fallback, work) == ("pass", True, True, {"load"})


@pytest.mark.parametrize(
    ("factor", "file", "text"),
    [
        ("float(subprocess.check_output(['sh', HERE / 'cc.sh']))", "cc.sh", "echo 2"),
        ("runpy.run_path(HERE / 'helper.py')['FACTOR']", "helper.py", "FACTOR = 2"),
        ("1 + len(list(HERE.glob('*.pass')))", "new.pass", ""),
        ("1 + (HERE / 'fast').exists()", "fast", ""),
    ],
)
def test_no_pass_outlives_a_change_that_no_key_states(make_engine, tmp_path, factor, file, text):
    package = tmp_path / "adapter"
    package.mkdir()
    (package / "__init__.py").touch()
    (package / "npu.py").write_text(
        f"""
import pathlib, runpy, subprocess, runparity
HERE = pathlib.Path(__file__).parents[1]
class Npu(runparity.Runner):
    name, packages = "npu", ["pytest"]
    def compile(self, program, folder):
        (folder / "factor").write_text(str({factor}))
    def load(self, folder):
        return lambda x: [-x * float((folder / "factor").read_text())]
"""
    )
    (tmp_path / "cc.sh").write_text("echo 1")
    (tmp_path / "helper.py").write_text("FACTOR = 1")
    row, spec = job_of(lambda: (torch.neg, X)), spec_of(f"{package / 'npu.py'}:Npu")
    assert make_engine().evaluate(row, spec).cell.status == "pass"
    (tmp_path / file).write_text(text)
    assert make_engine().evaluate(row, spec).cell.status == "mismatch"


def test_the_key_covers_what_the_runner_states(monkeypatch):
    runner = import_file(SCRIPTED_FILE).Packing()
    before = fingerprint(runner)
    monkeypatch.setenv("SCRIPTED_KEY", "O2")
    assert len({*before, *fingerprint(runner), None}) == 5


def test_refusals_are_cached(evaluate):
    first, _ = evaluate("compile_refuse")
    again, work = evaluate("compile_refuse")
    assert (again.status, again.message, again.cached) == ("unsupported", first.message, True)
    assert not work


@pytest.mark.parametrize(
    ("fault", "settings"),
    [
        ("compile_segfault", {}),
        ("compile_killed_tool", {}),
        ("compile_hang", {"cell_timeout": 0.3}),
        ("nothing", {"cache_size": 0}),
        ("nothing", {"target": SCRIPTED}),
        ("nothing", {"target": f"{SCRIPTED_FILE}:Heir"}),
    ],
)
def test_what_is_never_cached(evaluate, fault, settings):
    evaluate(fault, **settings)
    assert not Cache().entries()


@pytest.mark.parametrize(
    "damage", [lambda data: data[:-30], lambda data: data.replace(b"do_", b"od_")]
)
def test_a_damaged_entry_is_rebuilt(evaluate, damage):
    evaluate("nothing")
    (entry,) = Cache().entries()
    entry.path.write_bytes(damage(entry.path.read_bytes()))
    cell, work = evaluate("nothing")
    assert (cell.status, work) == ("pass", {"compile", "load"})
    assert evaluate("nothing")[0].cached


def test_the_key_covers_the_program_and_not_the_inputs(make_engine):
    def digest(module, x=X):
        return make_engine().subject(job_of(lambda: (module, (x,)))).compile_input.digest

    variants = [
        digest(lambda x: x + 1),
        digest(lambda x: x + 1.0),
        digest(lambda x: x + 2),
        digest(lambda x: x + 1, X.half()),
        digest(lambda x: x + 1, X[:1]),
        digest(lambda x: x + 1, X.t().contiguous().t()),
        digest(Rng(1).initialise(torch.nn.Linear(3, 2))),
        digest(Rng(2).initialise(torch.nn.Linear(3, 2))),
    ]
    assert len(set(variants)) == len(variants)
    assert digest(lambda x: x + 1, X * 7) == variants[0]


def test_the_key_covers_the_adapter_and_a_rebuilt_toolchain(tmp_path, monkeypatch):
    site, adapter = tmp_path / "site", tmp_path / "adapter" / "npu.py"
    (site / "kit-1.0.dist-info").mkdir(parents=True)
    (site / "kit-1.0.dist-info/METADATA").write_text("Name: kit\nVersion: 1.0\n")
    (site / "kit-1.0.dist-info/RECORD").write_text(
        "kit.so,sha256=x,3\nkit/a.py,sha256=z,0\ntest/stray.py,sha256=y,0\n"
        "kit-1.0.dist-info/RECORD,,\n"
    )
    (site / "kit.so").write_text("old")
    adapter.parent.mkdir()
    adapter.write_text(
        "import runparity\nclass Npu(runparity.Runner):\n    packages = ['kit']\n"
        "    cache_key = dict\n"
    )
    monkeypatch.setattr(sys, "path", [str(site), *sys.path])
    runner = import_file(adapter).Npu()
    seen = [fingerprint(runner).for_cache]
    adapter.write_text(adapter.read_text() + "    packs = True\n")
    seen.append(fingerprint(runner).for_cache)
    (site / "kit.so").write_text("new")
    os.utime(site / "kit.so", (0, 2**32))
    seen.append(fingerprint(runner).for_cache)
    assert len({*seen, None}) == 4
    (tmp_path / "kit.so").write_text("a source build")
    sys.path.insert(0, str(tmp_path))
    assert fingerprint(runner).for_cache is None
    (tmp_path / "kit.so").unlink()
    (tmp_path / "test").mkdir()
    (tmp_path / "kit").write_text("#!/bin/sh")
    assert fingerprint(runner).for_cache == seen[-1]


def install(site, name, version="1.0", requires=(), editable=False):
    info = site / f"{name}.dist-info"
    info.mkdir(parents=True, exist_ok=True)
    lines = [f"Name: {name}", f"Version: {version}", *(f"Requires-Dist: {r}" for r in requires)]
    (info / "METADATA").write_text("\n".join(lines))
    (info / "RECORD").write_text(f"{info.name}/RECORD,,\n")
    (info / "direct_url.json").write_text(json.dumps({"dir_info": {"editable": editable}}))


def test_the_key_covers_what_the_toolchain_requires(tmp_path, monkeypatch):
    install(tmp_path, "kit", requires=["Kit.Core>=1", "runparity", 'kit_docs; extra == "docs"'])
    install(tmp_path, "kit_core", requires=["kit", "kit_maths (>=1) ; os_name != 'none'"])
    monkeypatch.syspath_prepend(tmp_path)
    runner = type("Npu", (Runner,), {"packages": ["kit"], "cache_key": dict})()

    def after(*arguments, **settings):
        install(tmp_path, *arguments, **settings)
        importlib.invalidate_caches()
        os.utime(tmp_path, (0, next(ticks)))  # Python lists a folder again when its time differs.
        return fingerprint(runner).for_cache

    ticks = itertools.count()
    seen = [fingerprint(runner).for_cache, after("kit_maths"), after("kit_maths", "1.1")]
    assert len({*seen, None}) == 4
    assert after("kit_docs", editable=True) == seen[-1]
    assert after("kit_maths", "1.1", editable=True) is None


def test_the_key_covers_the_code_that_builds_a_pack(monkeypatch):
    from runparity._cases import merging
    from runparity._service import fingerprint as module

    runner = type("Npu", (Runner,), {"packages": ["pytest"], "cache_key": dict})()
    before, digest = fingerprint(runner).for_cache, module.sha256_of
    monkeypatch.setattr(
        module, "sha256_of", lambda file: "" if file.samefile(merging.__file__) else digest(file)
    )
    assert fingerprint(runner).for_cache not in (before, None)


@pytest.mark.parametrize(("library", "editable"), [("wheel_ops", False), ("source_ops", True)])
def test_operators_of_an_editable_package_are_never_cached(
    make_engine, tmp_path, monkeypatch, library, editable
):
    install(tmp_path, library, editable=editable)
    monkeypatch.syspath_prepend(tmp_path)
    twice = torch.library.custom_op(
        f"{library}::twice", lambda x: x * 2, mutates_args=(), schema="(Tensor x) -> Tensor"
    )
    twice.register_fake(torch.empty_like)
    program = make_engine().subject(job_of(lambda: (lambda x: twice(x) + 1, (X,)))).compile_input
    assert (program.digest is None) == editable


def test_the_least_recently_used_go_first(tmp_path):
    cache = Cache(size=2500)
    for age, key in enumerate(("a" * 64, "b" * 64)):
        cache.store(key, {"log": "x" * 1000})
        os.utime(cache.entries()[-1].path, (age, age))
    assert cache.fetch("a" * 64, tmp_path)
    cache.store("c" * 64, {"log": "x" * 1000})
    assert {entry.path.stem for entry in cache.entries()} == {"a" * 64, "c" * 64}


def test_readers_never_see_half_an_entry(tmp_path):
    def write_and_read(index):
        built, read = tmp_path / f"built{index}", tmp_path / f"read{index}"
        (built / "deep").mkdir(parents=True)
        (built / "deep/tool").write_text(str(index) * 100_000)
        (built / "deep/tool").chmod(0o755)
        Cache().store(KEY, {"index": index}, built)
        record = Cache().fetch(KEY, read)
        assert os.access(read / "deep/tool", os.X_OK)
        return (read / "deep/tool").read_text() == str(record["index"]) * 100_000

    with ThreadPoolExecutor(4) as threads:
        assert all(threads.map(write_and_read, range(16)))


def test_the_command_inspects_and_clears_only_its_own(tmp_path):
    Cache().store(KEY, {})
    (tmp_path / "cache/notes.txt").write_text("mine")
    assert '"entries": 1' in runparity("cache", "--json", cwd=tmp_path)[1]
    assert '"entries": 0' in runparity("cache", "clear", "--json", cwd=tmp_path)[1]
    assert (tmp_path / "cache/notes.txt").exists()
