"""The search alone, over scripted outcomes."""

import itertools
from types import SimpleNamespace

import pytest
from packaging.version import Version

from runparity import Cell, Environment, UsageError, VectorResult
from runparity._triage.bisect import Bisection
from runparity._triage.bisect_sighting import is_same


def cell(status, **fields):
    return Cell(id="s/c-native-r", case="c", dtype="native", runner="r", status=status, **fields)


OUTCOMES = {
    "p": cell("pass"),
    "m": cell("mismatch", kind="values", stage="compare"),
    "s": cell("mismatch", kind="structure", stage="compare"),
    "c": cell("crash", stage="run", message="the worker died of SIGSEGV."),
}


def search(history, repeats=5):
    """Release n+1 has the nth word: its outcomes in a cycle, or x if it does not install."""
    words = history.split()
    versions = [Version(str(number + 1)) for number in range(len(words))]
    outcomes = dict(zip(versions, map(itertools.cycle, words), strict=True))

    def look(version, sighting, times):
        for letter in itertools.islice(outcomes[version], times - len(sighting.cells)):
            if letter == "x":
                sighting.problem = "it does not install"
                return
            sighting.cells.append(OUTCOMES[letter])

    bisection = Bisection(versions[0], versions[-1], look, repeats)
    verdict = bisection.run(lambda: versions[1:-1])
    return verdict, [version.major for version in bisection.candidates], bisection


@pytest.mark.parametrize(("old", "new"), ["pm", "mp", "cm"])
@pytest.mark.parametrize("first", [2, 3, 17, 32, 33])
def test_finds_any_change_in_few_steps(old, new, first):
    verdict, found, bisection = search(" ".join(old * (first - 1) + new * (34 - first)))
    assert (verdict, found) == ("found", [first])
    assert len(bisection.sightings) <= 2 + 5


@pytest.mark.parametrize(
    ("history", "verdict", "candidates"),
    [
        ("p p x p m", "found", [5]),
        ("p m x x m", "found", [2]),
        ("p p x x m m", "range", [3, 4, 5]),
        ("p c c p m m", "found", [5]),
        ("p p s p m", "found", [5]),
        ("p p c m m", "range", [3, 4]),
        ("p p pm m m", "range", [3, 4]),
        ("p p ppppm m m", "range", [3, 4]),
        ("p p mmp m m", "range", [3, 4]),
        ("p m p", "ends-agree", []),
        ("m p m", "ends-agree", []),
        ("p p mp", "flaky", []),
        ("p p pppm", "flaky", []),
        ("p p mmmp", "flaky", []),
    ],
)
def test_steps_round_what_cannot_be_judged(history, verdict, candidates):
    assert search(history)[:2] == (verdict, candidates)


def test_an_end_without_a_verdict_is_a_wrong_call():
    with pytest.raises(UsageError, match=r"does not install\. Both ends need a verdict, and 3"):
        search("p m x")


def test_errors_are_one_symptom_only_in_like_words():
    def error(message):
        return cell("error", stage="compile", message=f"RuntimeError: {message}")

    followed = error("/tmp/a1/x.mlir:3:7: failed to legalize operation 'add'")
    assert is_same(followed, error("/tmp/zz/x.mlir:14:2: failed to legalize the operation 'add'"))
    assert not is_same(followed, error("no licence server"))


def test_mismatches_on_other_vectors_are_other_symptoms():
    def wrong_on(*names):
        vectors = [VectorResult(name=name, status="mismatch", kind="values") for name in names]
        return cell("mismatch", kind="values", stage="compare", vectors=vectors)

    assert is_same(wrong_on("tiny"), wrong_on("tiny", "huge"))
    assert not is_same(wrong_on("tiny"), wrong_on("huge"))


def test_an_inconclusive_release_is_on_neither_side():
    def look(version, sighting, times):
        outcome = [OUTCOMES["p"], cell("inconclusive"), OUTCOMES["m"]][version.major - 1]
        engine = SimpleNamespace(
            evaluate=lambda *_: SimpleNamespace(cell=outcome, environment=Environment()),
            column=lambda _: SimpleNamespace(close=lambda: None),
        )
        sighting.evaluate(engine, None, None, times)

    one, two, three = map(Version, "123")
    bisection = Bisection(one, three, look, 2)
    assert (bisection.run(lambda: [two]), bisection.candidates) == ("range", [two, three])
    with pytest.raises(UsageError, match="Both ends need a verdict"):
        Bisection(two, three, look, 2).run(list)
