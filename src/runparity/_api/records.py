"""The stored form of a run: results.json."""

import shlex
from collections import defaultdict
from collections.abc import Iterable
from functools import reduce
from itertools import combinations
from typing import Any, Literal

from pydantic import Field

from runparity._api.answers import OWN_MODEL, Answer, answer_of, cause_of
from runparity._api.cases import Category
from runparity._api.defects import Defect
from runparity._api.gates import Gate, unmet_gates
from runparity._api.parts import CellParts, VectorParts
from runparity._api.runner import Execution
from runparity._api.signature import Signature
from runparity._api.status import PASSED, exit_status
from runparity._api.sweep_records import Operand, SweepResult
from runparity._api.vocabulary import (
    FAILURES,
    KINDS,
    STATUSES,
    Figure,
    Kind,
    Record,
    Stage,
    Status,
    Value,
)

FORMAT = 3
# It runs the reference itself, so its pass does not vouch for a case.
_CONTROL = "torch-eager"


class Element(Record):
    """One element of an output. Booleans are 0 and 1."""

    index: list[int]
    expected: Value
    actual: Value
    error: Figure
    allowance: Figure
    operands: list[Operand] = Field(default_factory=list, description="Its inputs, in a sweep.")

    @property
    def place(self) -> str:
        if self.operands:
            return f"for {', '.join(map(str, self.operands))}"
        return f"at {self.index}" * bool(self.index)


class _VectorVerdict(Record):
    name: str
    category: Category = "ordinary"
    status: Status
    kind: Kind | None = None
    stage: Stage | None = None
    message: str = ""
    step: int | None = None
    output: int | None = None
    elements: int | None = None
    wrong_elements: int | None = None
    non_finite_errors: int | None = Field(default=None, description="Misplaced NaN and infinities.")
    max_abs_error: Figure | None = None
    max_finite_error: Figure | None = Field(
        default=None, description="A mismatch's largest finite error."
    )
    max_ulps: Figure | None = None
    max_steps: Figure | None = Field(
        default=None, description="The largest error, in quantised steps."
    )
    snr_db: Figure | None = None
    allowance_used: Figure | None = None
    defect: str = Field(default="", description="The id of this failure's defect.")
    screened: bool = Field(
        default=False, description="In a run of 0.1.0: it was only compared with other samples."
    )
    by_parts: bool = Field(default=False, description="Whether its layers gave the verdict.")
    layer: str | None = Field(default=None, description="The layer that the errors are from.")
    worst: Element | None = None
    samples: list[Element] = Field(default_factory=list)
    notes: list[str] = Field(default_factory=list)
    calls: int = 1
    untested: list[tuple[int, int]] = Field(
        default_factory=list, description="Each call and output where a wrong answer would pass."
    )
    blank: list[tuple[int, int]] = Field(
        default_factory=list, description="Each where only zeros, NaN or infinity are expected."
    )
    flat_tolerance: bool = Field(
        default=False, description="Whether an operator had no float64 form to be judged by."
    )


class VectorResult(VectorParts, _VectorVerdict):
    """The verdict on one vector. The figures cover all its calls and outputs.

    `step` (from 0, for a sequence) and `output` locate `worst`: the first bad call's worst element.
    `samples` are further elements of that output, for failures only.
    """

    @property
    def finite_error(self) -> float | None:
        """The largest error apart from misplaced NaN and infinity, whatever the status."""
        return self.max_abs_error if self.max_finite_error is None else self.max_finite_error


class Reduction(Record):
    """What was left of a generated graph when no more operators could go."""

    calls: list[str]
    result: VectorResult
    passes: list[str] = Field(default_factory=list, description="Without any one, it passes.")
    case_file: str = Field(default="", description="Its path within the run's folder.")
    script: str = ""
    script_shows: bool | None = Field(default=None, description="None if it is unconfirmed.")


class Delegation(Record):
    delegated: int
    total: int


class _CellVerdict(Record):
    id: str
    case: str
    dtype: str
    runner: str
    environment: str = ""
    ops: list[str] = Field(default_factory=list)
    status: Status
    kind: Kind | None = None
    stage: Stage | None = None
    message: str = ""
    signature: Signature | None = Field(default=None, description="How it failed.")
    vectors: list[VectorResult] = Field(default_factory=list)

    defect: str = Field(default="", description="The id of its gravest failure's defect.")
    calls: list[str] = Field(
        default_factory=list, description="Each operator, its dtypes, and the options that it sets."
    )
    reduced: Reduction | None = Field(default=None, description="`fuzz`'s smallest failing case.")

    source: str = Field(default="", description="The suite as the command line names it.")
    tags: list[str] = Field(default_factory=list)
    inputs_digest: str = Field(default="", description="Covers the inputs and the weights.")
    case_digest: str = Field(default="", description="Covers the graph and tolerance too.")
    strict_export: bool = Field(
        default=False, description="Whether the runner got a strict export, as it took no other."
    )
    execution: Execution = "native"
    recipe: str = ""
    retried: bool = Field(
        default=False, description="Whether the runner's first recipe was refused."
    )
    delegation: Delegation | None = None
    placement: dict[str, int] = Field(default_factory=dict, description="Operators by device.")
    lowered_ops: list[str] = Field(
        default_factory=list, description="The toolchain's own operators."
    )
    packed: bool = False
    cached: bool = False
    flaky: bool = False
    overrides: list[str] = Field(default_factory=list, description="Tolerances, with reasons.")
    notes: list[str] = Field(default_factory=list)
    baseline: Literal["known", "changed", "fixed"] | None = None
    baseline_note: str = ""
    baseline_defect: str = Field(default="", description="The defect that its baseline names.")
    seconds: float = 0.0
    worker: str = Field(
        default="", description="The pytest-xdist gateway, on the environment's host."
    )
    log: str = Field(default="", description="The log's path within the run's folder.")
    log_tail: str = ""


class Cell(CellParts, _CellVerdict):
    """One case, dtype and runner. Its status, kind, stage and message are its worst vector's."""

    @property
    def suite(self) -> str:
        return self.id.partition("/")[0]

    @property
    def row(self) -> str:
        """The id without the runner."""
        return self.id.removesuffix(f"-{self.runner}")

    @property
    def failed(self) -> bool:
        return self.status in FAILURES

    @property
    def unexpected(self) -> bool:
        """Whether this is a failure that no baseline accepts."""
        return self.failed and (self.baseline != "known" or bool(self.missed_gates))

    @property
    def samples(self) -> list[VectorResult]:
        """Its vectors, apart from those that try a file at further sizes."""
        return [vector for vector in self.vectors if not vector.is_further]

    @property
    def missed_gates(self) -> list[Gate]:
        return self._gates("missed")

    @property
    def unmeasured_gates(self) -> list[Gate]:
        return self._gates("unmeasured")

    def _gates(self, outcome: str) -> list[Gate]:
        if not self.gates or self.status == "incomplete":
            return []
        unmet = unmet_gates(self.gates, self.agreement, self.status, len(self.samples))
        return [gate for gate in unmet if gate.outcome == outcome]

    @property
    def how(self) -> Signature:
        """Its signature. Not every cell stores one, and a view of some vectors has another."""
        stored = self.signature
        if stored and stored.symptom[:3] == (self.status, self.kind, self.stage):
            return stored
        return Signature.of(self, self.ops)

    @property
    def has_verdict(self) -> bool:
        return self.failed or self.status == "pass"

    @property
    def undecided(self) -> bool:
        """Whether it is inconclusive and in no baseline, or fails only to measure a gate."""
        is_open = self.status == "inconclusive" and self.baseline != "known"
        return is_open or (bool(self.unmeasured_gates) and not self.unexpected)

    @property
    def fallback(self) -> bool:
        """Whether the delegate under test took none of the graph."""
        return self.delegation is not None and self.delegation.delegated == 0

    @property
    def marks(self) -> list[str]:
        """What a reader must know before trusting the status."""
        applies = {
            self.execution: self.execution != "native",
            "fallback": self.fallback,
            "flaky": self.flaky,
            "override": bool(self.overrides),
            "by-layers": bool((worst := self.worst_vector) and worst.by_parts),
            "flat-tolerance": any(vector.flat_tolerance for vector in self.vectors),
        }
        return [mark for mark, holds in applies.items() if holds]

    @property
    def worst_vector(self) -> VectorResult | None:
        return worst_of(self.vectors) if self.vectors else None


class Declarations(Record):
    """What a runner says of itself."""

    execution: Execution = "native"
    compute_dtype: str | None = None
    weights_dtype: str | None = None
    flushes_subnormals: bool = False
    boundary_dtypes: dict[str, str] = Field(default_factory=dict)

    def phrases(self) -> list[str]:
        """The declarations on precision, in words."""
        found = [f"computes in {self.compute_dtype}"] if self.compute_dtype else []
        found += [f"keeps weights in {self.weights_dtype}"] if self.weights_dtype else []
        found += ["flushes subnormals"] if self.flushes_subnormals else []
        for carrier in dict.fromkeys(self.boundary_dtypes.values()):
            carried = [name for name, to in self.boundary_dtypes.items() if to == carrier]
            found.append(f"{' / '.join(carried)} as {carrier}")
        return found


class Stamp(Record):
    """Which bytes a file held."""

    path: str
    sha256: str
    size: int

    def __str__(self) -> str:
        return f"{self.path.rpartition('/')[2]}: {self.size:,} bytes, SHA-256 {self.sha256}"


class Environment(Record):
    """One runner on one host."""

    runner: str = ""
    selector: str = Field(default="", description="What --runner takes to name it.")
    # Read from the runs of earlier releases, and never written: an option may be a secret.
    options: dict[str, Any] = Field(default_factory=dict, exclude=True, repr=False)
    options_digest: str = Field(default="", description="Changes with the runner's options.")
    version: str = Field(default="", description="The main package's version.")
    versions: dict[str, str] = Field(default_factory=dict)
    declarations: Declarations = Field(default_factory=Declarations)
    details: dict[str, Any] = Field(default_factory=dict, description="Flags and target.")
    host: str = ""
    hardware: dict[str, Any] = Field(
        default_factory=dict, description="What executed: cpu, features, platform, os."
    )
    policy: str = Field(default="", description="The tolerance policy's name and digest.")
    adapter: str = Field(default="", description="The runner's class, as MODULE:Class.")
    fingerprint: str = Field(
        default="", description="Covers the adapter's code and options, and its toolchain."
    )
    harness: str = Field(default="", description="Covers runparity's code, and torch's version.")
    artifact: list[Stamp] = Field(
        default_factory=list, description="The user's own file, then its separate weights."
    )
    limits: dict[str, Any] = Field(
        default_factory=dict, description="cell_timeout, memory_limit, vectors, repeat, layers."
    )


class Shard(Record):
    index: int
    count: int
    plan: str = Field(description="A digest of the cells that all the shards share out.")

    @property
    def key(self) -> tuple[str, int, int]:
        return self.plan, self.count, self.index


def other_shards(named: Iterable[Shard], apart_from: Iterable[Shard]) -> list[Shard]:
    """The rest of the plans that the named shards belong to."""
    plans, known = dict.fromkeys((s.plan, s.count) for s in named), {s.key for s in apart_from}
    every = (Shard(plan=p, count=count, index=n + 1) for p, count in plans for n in range(count))
    return [shard for shard in every if shard.key not in known]


class Change(Record):
    """How one cell differs from an earlier run. `context` is what else changed in the cell."""

    kind: Literal["regression", "lost", "changed", "drift", "fix", "added"]
    id: str
    runner: str
    before: str
    after: str
    marks: list[str] = Field(default_factory=list)
    detail: str = ""
    context: list[str] = Field(default_factory=list)
    bisect: list[str] | None = None
    explain: list[str] | None = None
    has_spread: bool = Field(
        default=False, description="Whether it failed only on edge values, and now on others too."
    )


class Comparison(Record):
    """A run's differences from an earlier one, worst first."""

    old_started: str
    environments: dict[str, list[str]] = Field(description="What changed, by runner.")
    changes: list[Change]


class Night(Record):
    """A run's place in a history. Runs are referred to by name."""

    name: str
    site: str = Field(description="The site's folder, from that of the report.")
    earlier: str = ""
    later: str = ""
    failing: set[str] = Field(description="Cells that failed before, and have not passed since.")


class Run(Record):
    """The cells of a run, and the environments that they ran in."""

    format: int = FORMAT
    started: str = ""
    finished: str = ""
    selection: dict[str, Any] = Field(default_factory=dict, description="The run's options.")
    started_in: list[str] = Field(
        default_factory=list, description="The current folder of the run, or those of its parts."
    )
    shard: Shard | None = None
    missing_shards: list[Shard] = Field(
        default_factory=list, description="Shards that a merge lacks."
    )
    merged_shards: list[Shard] = Field(
        default_factory=list, description="Shards that a merge holds."
    )
    comparison: Comparison | None = Field(
        default=None, exclude=True, description="For reports only."
    )
    night: Night | None = Field(default=None, exclude=True, description="For reports only.")
    stale_baseline_entries: list[str] = Field(default_factory=list)
    notes: list[str] = Field(default_factory=list)
    environments: dict[str, Environment] = Field(default_factory=dict)
    defects: list[Defect] = Field(default_factory=list, description="Gravest first.")
    cells: list[Cell]

    @property
    def is_check(self) -> bool:
        """Whether it is of a user's own model, as `check` makes it."""
        return bool(self.cells) and all(OWN_MODEL in cell.tags for cell in self.cells)

    @property
    def passed(self) -> bool:
        """Whether the command would exit with 0."""
        return exit_status(self) == PASSED

    def answer(self) -> Answer:
        """A sentence, the doubts on it, and a table with a line for each cell."""
        return answer_of(self)

    def cause(self, cell: Cell) -> tuple[str, str]:
        """Of a failure: some sentences, and the command that they lead up to, if any."""
        return cause_of(self, cell)

    def __repr__(self) -> str:
        return f"<Run: {self.answer().headline if self.cells else 'no cells'}>"

    __str__ = __repr__

    def _repr_html_(self) -> str:
        return self.answer().as_html()

    def defects_by_cell(self) -> dict[str, Defect]:
        """By the id of each failed cell."""
        return {cell: defect for defect in self.defects for cell in defect.cells}

    @property
    def runners(self) -> list[str]:
        return list(dict.fromkeys(cell.runner for cell in self.cells))

    @property
    def is_cut_short(self) -> bool:
        """Whether it began and never reached its end, whatever its cells say."""
        return bool(self.started) and not self.finished

    @property
    def is_complete(self) -> bool:
        has_gap = self.missing_shards or any(cell.status == "incomplete" for cell in self.cells)
        return not (has_gap or self.is_cut_short)

    def rows(self) -> dict[str, dict[str, Cell]]:
        """The matrix: cells by row and runner."""
        rows: dict[str, dict[str, Cell]] = defaultdict(dict)
        for cell in self.cells:
            rows[cell.row][cell.runner] = cell
        return dict(rows)

    def sweeps(self) -> dict[str, dict[str, tuple[Cell, SweepResult | None]]]:
        """By row and runner, with the parts of a sweep joined: the worst cell, and the figures."""
        parts: dict[str, dict[str, list[Cell]]] = defaultdict(lambda: defaultdict(list))
        for cells in self.rows().values():
            if name := next((cell.sweep.name for cell in cells.values() if cell.sweep), None):
                for runner, cell in cells.items():
                    parts[f"{cell.suite}/{name}-{cell.dtype}"][runner].append(cell)
        return {
            row: {runner: _joined(cells) for runner, cells in columns.items()}
            for row, columns in parts.items()
        }

    def suspect_rows(self) -> list[str]:
        """Rows that several runners tried and all failed: suspect the case or the judge first."""
        return list(self.suspect_pairs())

    def suspect_pairs(self) -> dict[str, list[tuple[str, str]]]:
        """For each suspect row, the pairs of runners that failed it in different code."""
        suspects = {}
        for row, cells in self.rows().items():
            tried = [
                cell
                for runner, cell in cells.items()
                if cell.failed or (cell.status in ("pass", "inconclusive") and runner != _CONTROL)
            ]
            pairs = combinations(tried, 2) if all(cell.failed for cell in tried) else ()
            if independent := [
                (a.runner, b.runner) for a, b in pairs if not self._share_code(a, b)
            ]:
                suspects[row] = independent
        return suspects

    def _share_code(self, a: Cell, b: Cell) -> bool:
        """One adapter is one runner, whatever its name, options, release or artifact."""
        one, other = self.environment_of(a), self.environment_of(b)
        if one.adapter and one.adapter == other.adapter:
            return True
        if a.runner.partition("@")[0] == b.runner.partition("@")[0]:
            return True
        is_one_toolchain = list(one.versions)[:1] == list(other.versions)[:1]
        is_one_refusal = a.stage == "compile" and a.message and a.how.equals(b.how)
        return is_one_toolchain and bool(a.fallback or b.fallback or is_one_refusal)

    def environment_of(self, cell: Cell) -> Environment:
        return self.environments.get(cell.environment) or Environment()

    def can_triage(self, cell: Cell, verb: str, package: str = "") -> bool:
        """Whether the cell has a failure that `explain`, or `bisect`, can look into.

        `package` is the one to bisect, if not the runner's main one.
        """
        environment = self.environment_of(cell)
        # An invalid cell is no verdict on the runtime.
        if not cell.failed or cell.status == "invalid":
            return False
        if verb == "bisect":
            return bool(environment.versions.get(package) if package else environment.version)
        if environment.artifact and not cell.inside:
            return False
        return cell.kind != "requirement"  # No operator is to blame for a missed gate.

    def command(self, cell: Cell, verb: str = "run") -> str:
        """The shell command that applies `run`, `explain` or `bisect` to one cell."""
        runner = self.environment_of(cell).selector or cell.runner
        words = [cell.source or cell.suite, "--case", cell.case, "--dtype", cell.dtype]
        words += ["--runner", runner]
        for option in ("config", "tolerances", "cell_timeout", "memory_limit"):
            if value := self.selection.get(option):
                words += [f"--{option.replace('_', '-')}", str(value)]
        if isinstance(classes := self.selection.get("vectors"), list) and classes:
            words += ["--vectors", ",".join(map(str, classes))]
        words += ["--layers"] * bool(self.selection.get("layers"))
        return shlex.join(["runparity", verb, *words])


def _joined(parts: list[Cell]) -> tuple[Cell, SweepResult | None]:
    figures = [cell.sweep for cell in parts if cell.sweep]
    worst = min(parts, key=lambda cell: STATUSES.index(cell.status))
    return worst, reduce(SweepResult.joined, figures) if figures else None


def worst_of(vectors: Iterable[VectorResult]) -> VectorResult:
    """The first vector with the worst status and kind, which gives its cell's status.

    An inconclusive vector is passed over if another one passed, and all that it left untested
    was tested by some vector. A blank output does not count: it is too easy to get right.
    """
    listed = list(vectors)
    passes = [vector for vector in listed if vector.status == "pass"]
    judged = passes + [vector for vector in listed if vector.status == "inconclusive"]

    def rank(vector: VectorResult) -> tuple[bool, int, int]:
        is_made_up_for = vector.status == "inconclusive" and all(
            any(
                place[0] < other.calls and place not in (*other.untested, *other.blank)
                for other in judged
            )
            for place in vector.untested
        )
        kind = KINDS.index(vector.kind or KINDS[0])
        return is_made_up_for and bool(passes), STATUSES.index(vector.status), kind

    return min(listed, key=rank)
