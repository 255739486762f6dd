"""Options stay out of every file. Host names and absolute paths stay out of every report."""

import base64
import json
import platform
import re
import shlex
import shutil
import zlib
from types import SimpleNamespace

import pytest

from harness import runparity
from made_runs import cell, cli, contents, run, saved
from runparity import Environment, load_run
from runparity._api.signature import Signature
from runparity._runs import store
from runparity._runs.public import public_view
from runparity._runs.secrets import Secrets, slow_digest

SECRET = "sk-zebra41quartz77violin"
RUNNER = """
import platform
import runparity

class Cloud(runparity.Runner):
    name = "cloud"

    def __init__(self, api_key, region):
        self.api_key, self.region = api_key, region

    def describe(self):
        return {"region": self.region}

    def compile(self, program, folder):
        print(f"POST /v1?key={self.api_key} from {platform.node()} in {folder}")
        self.record(folder, notes=[f"signed with {self.api_key}"])
        raise RuntimeError(f"{self.api_key} has no quota in {self.region}, says {__file__}")

    def load(self, folder):
        raise NotImplementedError
"""
CASES = """
import torch
from runparity import case

@case
def first():
    return torch.sin, (torch.tensor([1.0, 2.0]),)

def model():
    return torch.nn.Linear(2, 2), (torch.ones(1, 2),)
"""
CONFIG = f"""
[runners.cloud]
use = "cloud.py:Cloud"
options = {{ api_key = "{SECRET}", region = "north-atlantic-1" }}
"""
STORED = ("results.json", "logs/")


def texts_in(folder):
    """Each file's text, with the compressed data of a page unpacked."""
    texts = {}
    for name, data in contents(folder).items():
        packed = re.findall(rb">\s*(eF[\w+/=]+)\s*</script>", data)
        assert packed or not name.endswith("matrix.html")
        parts = [data, *(zlib.decompress(base64.b64decode(part)) for part in packed)]
        texts[name] = b"\n".join(parts).decode(errors="replace")
    return texts


def holding(folder, text, apart_from=()):
    return [n for n, t in texts_in(folder).items() if text in t and not n.startswith(apart_from)]


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("a project")
    for name, text in {"cloud.py": RUNNER, "mine.py": CASES, "own.toml": CONFIG}.items():
        (folder / name).write_text(text)
    options = ["--runner", "cloud", "--config", folder / "own.toml", "--out", "out/run"]
    status, output = runparity("run", folder / "mine.py", *options, cwd=folder)
    assert (status, "zebra" in output) == (1, False), output
    return folder


def test_no_command_writes_an_option(project):
    out = project / "out"
    options = ["--runner", "cloud", "--config", "own.toml", "--out", "out/check"]
    status, output = runparity("check", "mine.py:model", *options, cwd=project)
    assert status == 1, output
    cli("merge", out / "run", out / "check", "--out", out / "merged")
    cli("report", out / "run", "--against", out / "check", "--out", out / "report")
    cli("report", out / "run", out / "check", "--out", out / "site")
    assert "zebra" not in cli("diff", out / "run", out / "check", "--json").output
    assert len(holding(out, "[option api_key] has no quota in north-atlantic-1")) > 20
    assert holding(out, "zebra") == holding(out, "violin") == []
    assert "build region: north-atlantic-1" in (out / "run/matrix.md").read_text()


def test_reports_name_no_place_and_their_command_works(project):
    folder = project / "out/run"
    assert holding(folder, str(project.parent), STORED) == []
    assert holding(folder, f"from {platform.node()} in", STORED) == []
    assert sorted(holding(folder, "from machine 1 in .../")) == ["junit.xml", "matrix.html"]
    rerun = re.search("Rerun: runparity (.*)", (folder / "junit.xml").read_text())[1]
    status, output = runparity(*shlex.split(rerun), cwd=project)
    assert (status, "has no quota" in output) == (1, True), output


def test_a_changed_option_is_noticed(project, tmp_path):
    shutil.copytree(project / "out/run", tmp_path / "again")
    (project / "other.toml").write_text(CONFIG.replace("41", "42"))
    options = ["--resume", "--out", tmp_path / "again", "--config", "other.toml"]
    assert "runner cloud has changed" in runparity("run", *options, cwd=project)[1]
    runs = project / "out/run", tmp_path / "again"
    assert "the runner's options changed" in cli("diff", *runs).output
    refusal = cli("merge", *runs, "--out", tmp_path / "merged")
    assert (refusal.exit_code, "options or toolchain" in refusal.output) == (2, True)


def stored_with_options(folder, key):
    failed = cell(status="error", message=f"E: {key} expired", log_tail=key)
    failed.signature = Signature.of(failed)
    file = saved(run(failed), folder) / "results.json"
    data = json.loads(file.read_text())
    data["environments"]["npu"]["options"] = {"api_key": key}
    del data["environments"]["npu"]["options_digest"], data["started_in"]
    file.write_text(json.dumps(data))
    return folder


def test_options_that_an_earlier_release_stored_are_read_and_not_passed_on(tmp_path):
    old, new = (stored_with_options(tmp_path / n, SECRET + n) for n in ("old", "new"))
    assert load_run(old).environments["npu"].options == {"api_key": f"{SECRET}old"}
    out = tmp_path / "out"
    cli("report", new, "--against", old, "--out", out / "report")
    cli("report", old, new, "--out", out / "site")
    cli("merge", old, "--out", out / "merged")
    assert "the runner's options changed" in (out / "report/matrix.md").read_text()
    assert holding(out, "zebra") == []
    merged = load_run(out / "merged").environments["npu"]
    assert merged.options_digest == slow_digest({"api_key": f"{SECRET}old"})


@pytest.mark.parametrize(
    ("options", "device", "said", "stored"),
    [
        ({"token": "ab12"}, None, "ab12 and ab123", "[option token] and ab123"),
        ({"a": {"b": ["x" * 12]}}, None, "x" * 12, "[option a b]"),
        ({"password": "a\\b\nc"}, None, repr("a\\b\nc"), "'[option password]'"),
        ({"precision": "float16"}, None, "no float16", "no float16"),
        ({"flags": ["--a-shown-flag"]}, None, "bad --a-shown-flag", "bad --a-shown-flag"),
        ({}, {"ssh": "me@lab7"}, "host lab7 port 22", "host [device address] port 22"),
        ({}, {"name": "board", "key": "board"}, "device board", "device board"),
        ({}, {"environment": {"KEY": "hunter2"}}, "hunter2", "[device environment KEY]"),
    ],
)
def test_which_values_are_taken_out_of_messages(options, device, said, stored):
    environment = Environment(details={"flags": ["--a-shown-flag"]})
    assert Secrets(environment, options, device).hide(said) == stored


@pytest.mark.parametrize(
    ("said", "shown"),
    [
        ('File "/home/ann/app/m.py", line 3', 'File "./m.py", line 3'),
        ('File "/Users/Ann B Lee/x/m.py"', 'File ".../m.py"'),
        ("/opt/v/lib/site-packages/torch/fx/graph.py:12: bad", ".../torch/fx/graph.py:12: bad"),
        ("cc -I/home/bob/inc /tmp/a/b.c 2>/tmp/log.txt", "cc -I.../inc .../b.c 2>.../log.txt"),
        ("HOME=/home/bob PATH=/a/b/c:/d/e/f", "HOME=... PATH=.../c:.../f"),
        ("\x1b[1m/srv/x/k.cc:1", "\x1b[1m.../k.cc:1"),
        ("file:///srv/x/k.cc", "file://.../k.cc"),
        ("on box7.corp.example, box7 or box70", "on machine 1, machine 1 or box70"),
        *(
            (text, text)
            for text in ("https://a.org/b/c", "ops/a-b/c/d", "(a+b)/c/d", "1/2/3", "../a/b", "</p>")
        ),
    ],
)
def test_paths_and_hosts_in_messages(said, shown):
    made = run(cell(message=said), environment={"host": "box7.corp"}, started_in=["/home/ann/app"])
    assert public_view(made).cells[0].message == shown
    assert made.cells[0].message == said


def test_a_log_that_was_cut_within_a_path_loses_that_line():
    tail = "me/ann/app/m.py\n".ljust(2000, "x")
    assert set(public_view(run(cell(log_tail=tail))).cells[0].log_tail) == {"x"}


def test_commands_start_from_the_folder_of_the_run():
    selector = "/home/ann/app/r.py:R=/home/ann/my models/a.pte,/home/ann/app/w.ptd:forward"
    made = run(
        cell(source="/home/ann/app/cases/m.py"),
        environment={"selector": selector},
        selection={"config": "/home/ann/c.toml"},
        started_in=["/srv/other", "/home/ann/app"],
    )
    view = public_view(made)
    assert shlex.split(view.command(view.cells[0]))[2:] == [
        *("cases/m.py", "--case", "add", "--dtype", "float32"),
        *("--runner", "r.py:R=../my models/a.pte,w.ptd:forward", "--config", "../c.toml"),
    ]


def on_host(host, folder, case="add", status="error", version="1.0"):
    said = f"E: {host} cannot open /home/ann/k.so" if status == "error" else ""
    stamp = {"path": "/home/ann/a.pte", "sha256": "0", "size": 1}
    environment = {"host": host, "hardware": {"hostname": f"{host}-board"}}
    environment["artifact"] = [stamp] if case == "shipped" else []
    failed = cell(case, status, message=said, source="/home/ann/m.py")
    made = run(failed, version=version, environment=environment, started_in=["/home/ann"])
    return saved(made, folder)


def test_machines_are_told_apart_without_their_names(tmp_path):
    parts = on_host("walrus7", tmp_path / "a"), on_host("narwhal", tmp_path / "b", "shipped")
    cli("merge", *parts, "--out", tmp_path / "out")
    assert "host: machine 1; machine 2" in (tmp_path / "out/matrix.md").read_text()
    for private in ("walrus", "narwhal", "/home/ann"):
        assert holding(tmp_path / "out", private) == ["results.json"]


def test_a_history_names_no_machine_of_any_night(tmp_path):
    nights = [on_host("walrus7", tmp_path / "a", status="pass", version="0.9")]
    nights += [on_host(host, tmp_path / str(n)) for n, host in enumerate(["walrus7", "narwhal"])]
    cli("report", *nights, "--out", tmp_path / "site")
    assert "runparity bisect m.py" in (tmp_path / "site/index.html").read_text()
    for private in ("walrus", "narwhal", "/home/ann"):
        assert holding(tmp_path / "site", private) == []


def test_a_report_of_a_third_party_gets_no_more(tmp_path, monkeypatch):
    made = load_run(on_host("walrus7", tmp_path / "a", "shipped"))
    made.environments["npu"].options = {"api_key": SECRET}
    plugin = SimpleNamespace(
        name="all.txt", load=lambda: lambda r: f"{dict(r)} {r.environments['npu'].options}"
    )
    monkeypatch.setattr(store, "registered", lambda group: {plugin.name: plugin})
    store.write_reports(made, tmp_path)
    written = (tmp_path / "all.txt").read_text()
    assert "a.pte" in written
    assert not re.search("walrus|zebra|/home", written)
