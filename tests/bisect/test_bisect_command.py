"""`runparity bisect` on small wheels, with the real pip and real workers."""

import json

import pytest


def test_finds_a_regression_past_a_broken_wheel_and_another_failure(bisect, wheels, toy):
    for version, result in {"1.0": 1, "1.1": "1 / 0", "1.3": 1, "1.4rc1": 2, "1.10": 2}.items():
        wheels.toy(version, result)
    wheels.toy("1.2", 1).write_bytes(b"not a zip file")

    done = bisect("--runner", toy(), "--good", "1.0", "--bad", "1.10", "--json")

    answer = json.loads(done.stdout)
    assert done.exit_code == 0
    assert (answer["first_changed"], answer["last_unchanged"]) == ("1.10", "1.3")
    assert (answer["verdict"], answer["change"]) == ("found", "regression")
    assert answer["skipped"] == ["1.2"]
    assert answer["releases"][-1]["versions"]["toyrt"] == "1.10"
    for part in ("Regression in toyrt in 1.10", "expected  2\nactual    3", "def add_one():"):
        assert part in answer["report"]

    done = bisect("--runner", f"{toy()}@1.0", "--good", "1.0", "--bad", "1.3")
    assert done.exit_code == 1
    assert "The ends agree: toyrt 1.0 and 1.3 both give pass" in done.stdout


@pytest.mark.slow
def test_a_fix_in_a_range_for_a_runner_that_declares_nothing(bisect, wheels, toy, monkeypatch):
    monkeypatch.delenv("PIP_FIND_LINKS")
    wheels.toy("1.0", 2)
    wheels.toy("1.1", "1 / 0")
    wheels.toy("1.2", 1)
    options = ["--package", "ToyRT", "--find-links", wheels.folder, "--repeat", 1]

    done = bisect("--runner", toy("Undeclared"), "--good", "1.2", "--bad", "1.0", *options)

    assert done.exit_code == 0
    assert "The change is in one of toyrt 1.1, 1.2" in done.stdout
    assert "### Fix in toyrt after 1.0, by 1.2" in done.stdout
    assert "| 1.1 | not judged: `error (ZeroDivisionError) at compile" in done.stdout


@pytest.mark.slow
def test_notices_a_flaky_compiler(bisect, wheels, toy, tmp_path):
    wheels.toy("1.0", 1)
    count = f"open({str(tmp_path / 'count')!r}, 'ab', 0)"
    wheels.toy("1.1", f"(file := {count}).write(b'.') + file.tell() % 2")

    done = bisect("--runner", toy(), "--old", "1.0", "--new", "1.1", "--json")

    answer = json.loads(done.stdout)
    assert done.exit_code == 1
    assert (answer["verdict"], answer["flaky"], answer["first_changed"]) == ("flaky", ["1.1"], None)


@pytest.mark.parametrize(
    ("runner", "arguments", "complaint"),
    [
        ("Toy", ["--good", "1.0"], "give both ends"),
        ("Toy", ["--good", "1.0", "--bad", "main"], "'main' is not a version"),
        ("Toy", ["--good", "1.0", "--bad", "1.0.0"], "Give two releases"),
        ("Toy", ["--good", "1", "--bad", "2", "--symptom", "crash"], "needs --git-step"),
        ("Toy", ["--good", "1", "--bad", "2", "--find-links", "nowhere"], "no such folder"),
        ("Toy", ["--good", "1", "--bad", "2", "--package", "a b"], "not a package's name"),
        ("Undeclared", ["--good", "1", "--bad", "2"], "with --package"),
    ],
)
def test_wrong_calls(bisect, toy, runner, arguments, complaint):
    done = bisect("--runner", toy(runner), *arguments)
    assert done.exit_code == 2
    assert complaint in done.stderr
