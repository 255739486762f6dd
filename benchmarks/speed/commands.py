"""The other commands, each on a small and a large input.

They read the runs of the steps `one-case` and `no-baseline`, and `verify` the bundles of `certify`.
"""

from pathlib import Path

_OWNER = Path(__file__).parent.resolve() / "owner.py"
_SMALL_RUN, _LARGE_RUN = "one", "no-baseline"
_ON_XNNPACK = "--runner=executorch-xnnpack"


def _writing(folder: str) -> list[str]:
    return [f"--out={folder}", "--overwrite"]


def _fuzz(seconds: int) -> list[str]:
    """Its time is given, so the figure is the number of graphs that it prints."""
    return ["fuzz", _ON_XNNPACK, "--seed=1", f"--time-budget={seconds}", *_writing("fuzzed")]


COMMANDS: dict[str, list[str]] = {
    "fuzz-small": _fuzz(15),
    "fuzz-large": _fuzz(60),
    "explain-small": ["explain", "my_cases.py", "--runner=executorch-portable"],
    "explain-large": [
        *("explain", "models", "--case=embedding_model", "--dtype=float32", "--layers"),
        _ON_XNNPACK,
    ],
    "certify-small": ["certify", "--profile=int8", _ON_XNNPACK, *_writing("small-bundle")],
    "certify-large": ["certify", "--profile=core-fp32", _ON_XNNPACK, *_writing("large-bundle")],
    "verify-small": ["verify", "small-bundle"],
    "verify-large": ["verify", "large-bundle"],
    "report-small": ["report", _SMALL_RUN],
    "report-large": ["report", _LARGE_RUN],
    "merge-small": ["merge", _SMALL_RUN, _SMALL_RUN, *_writing("merged")],
    "merge-large": ["merge", _LARGE_RUN, _LARGE_RUN, *_writing("merged")],
    "defects-small": ["defects", _SMALL_RUN],
    "defects-large": ["defects", _LARGE_RUN],
    "coverage-small": ["coverage", f"{_OWNER.with_name('first_verdict.py')}:small"],
    "coverage-large": ["coverage", f"{_OWNER}:resnet18", f"--run={_LARGE_RUN}"],
}
