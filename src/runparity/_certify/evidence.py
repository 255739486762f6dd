"""What a bundle keeps of each run of a row, and under which names."""

import re
from collections.abc import Iterator

from pydantic import Field, NonNegativeInt

from runparity._api.records import Cell
from runparity._certify.documents import Extensible
from runparity._certify.profile import Profile

REPEATS = 3

SYSTEM = "system.json"
PROFILE = "profile"
ROWS = "rows"
CERTIFICATE = "certificate.json"
RESULTS = "results.json"
REPORTS = ("certificate.html", "certificate.pdf")
STATEMENT = "statement.json"
ENVELOPE = "statement.dsse.json"
# These follow from the evidence, and are written last. They are removed in this order.
CONCLUSIONS = (CERTIFICATE, RESULTS, *REPORTS, ENVELOPE, STATEMENT)

RECORD, OUTPUTS, LOG = ".json", ".safetensors", ".log"

# A fault of the harness, the host or the device's connection, which says nothing of the runtime.
NO_VERDICT = ("incomplete", "invalid", "skipped")
# The statuses that the judge gives, and can give again from the outputs.
COMPARED = ("pass", "mismatch", "inconclusive")

# A bundle in memory, by path. Nothing that a bundle says is ever opened as a path.
Files = dict[str, bytes]

_MAX_NAME = 80


class RowRun(Extensible):
    """One run of one row. `outputs` has, for each vector, the number of outputs of each call."""

    cell: Cell
    artifacts: dict[str, str] = Field(description="The SHA-256 of each file that was built.")
    outputs: dict[str, list[int]]
    strides: dict[str, list[int]] = Field(description="Of the outputs that were not contiguous.")
    overwritten: dict[str, list[tuple[NonNegativeInt, NonNegativeInt]]] = Field(
        default_factory=dict, description="By vector, each call and input that the runtime changed."
    )
    worker_died: bool = False


def trial_names(index: int, row: str) -> list[str]:
    """The paths of a row's trials, without a suffix."""
    name = re.sub(r"[^\w.+-]+", "_", row, flags=re.ASCII)[:_MAX_NAME]
    return [f"{ROWS}/{index + 1:03}-{name}/run-{run}" for run in range(1, REPEATS + 1)]


def output_name(vector: str, call: int, output: int) -> str:
    return f"{vector}/{call}/{output}"


def overwritten_name(vector: str, call: int, index: int) -> str:
    """What a call left in an input. It is stored with the outputs."""
    return f"{vector}/{call}/input-{index}"


def possible_files(profile: Profile) -> Iterator[str]:
    yield from (SYSTEM, *CONCLUSIONS, *(f"{PROFILE}/{name}" for name in profile.files))
    for index, row in enumerate(profile.rows):
        for name in trial_names(index, row.id):
            yield from (name + suffix for suffix in (RECORD, OUTPUTS, LOG))
