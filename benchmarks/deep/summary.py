"""The table of counts, and the trials that the judge got wrong."""

from collections.abc import Callable, Iterator, Sequence

from .trial import UNCHANGED, Trial

_Test = Callable[[Trial], bool]
_OF_HONEST: dict[str, _Test] = {
    "Honest runs": lambda trial: True,
    "False alarms": lambda trial: trial.flaw == "false alarm",
    "Honest, inconclusive": lambda trial: trial.flaw == "inconclusive",
}
_OF_FAULTY: dict[str, _Test] = {
    "Faulty runs": lambda trial: True,
    "Caught by the whole": lambda trial: trial.default == "mismatch" and not trial.is_by_layers,
    "Caught by default": lambda trial: trial.default == "mismatch",
    "Caught with --layers": lambda trial: trial.layers == "mismatch",
    "Visible, missed by default": lambda trial: trial.is_visible,
    "Visible, missed with --layers": lambda trial: trial.flaw == "visible miss",
}


def summary(trials: Sequence[Trial]) -> Iterator[str]:
    left_out = [trial for trial in trials if trial.is_left_out]
    runs = [trial for trial in trials if not (trial.is_left_out or trial.default == UNCHANGED)]
    headings = ["Group", *_OF_HONEST, *_OF_FAULTY]
    yield _row(headings)
    yield "|---" * len(headings) + "|"
    for group in sorted({trial.group for trial in runs}):
        yield _row([group, *_counts([trial for trial in runs if trial.group == group])])
    yield _row(["total", *_counts(runs)])
    yield ""
    yield f"Left out, as a runtime could not compile or run them: {len(left_out)}"
    yield f"Left out, as they give PyTorch's own answer: {len(trials) - len(runs) - len(left_out)}"
    yield from sorted(f"{trial.flaw}\t{trial.line()}" for trial in runs if trial.flaw)


def _counts(trials: Sequence[Trial]) -> list[int]:
    return [
        sum(test(trial) for trial in trials if trial.is_honest == is_honest)
        for is_honest, tests in ((True, _OF_HONEST), (False, _OF_FAULTY))
        for test in tests.values()
    ]


def _row(cells: Sequence[object]) -> str:
    return f"| {' | '.join(map(str, cells))} |"
