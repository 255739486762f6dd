"""The stored form of a run: results.json."""

import math
import shlex
from collections import defaultdict
from collections.abc import Iterable
from itertools import combinations
from typing import Annotated, Any, ClassVar, Literal, get_args

from pydantic import BaseModel, ConfigDict, Field, WithJsonSchema

from runparity._api.cases import Category
from runparity._api.runner import Execution
from runparity._api.signature import Signature
from runparity._api.tasks import SHARES

FORMAT = 2
_MOST_DIGITS = 7
# It runs the reference itself, so its pass does not vouch for a case.
_CONTROL = "torch-eager"
_CAUSES = {
    "model": "the model is a cause: PyTorch's own answer is spoilt in half precision",
    "runtime": "the runtime is a cause: it is less accurate than half precision allows",
}

Status = Literal[
    "incomplete",
    "invalid",
    "crash",
    "timeout",
    "error",
    "mismatch",
    "unsupported",
    "inconclusive",
    "compiled",
    "skipped",
    "pass",
]
Kind = Literal[
    "structure", "overwritten-input", "values", "special-values", "precision", "requirement"
]
Stage = Literal["reference", "export", "compile", "load", "run", "compare"]

# Both are ordered worst first.
STATUSES: tuple[Status, ...] = get_args(Status)
KINDS: tuple[Kind, ...] = get_args(Kind)
FAILURES: frozenset[Status] = frozenset(
    ("invalid", "crash", "timeout", "error", "mismatch", "unsupported")
)

# Strict JSON has no NaN or infinity, so they are stored as strings.
_NUMBER = WithJsonSchema(
    {"anyOf": [{"type": "number"}, {"enum": ["NaN", "Infinity", "-Infinity"]}]}
)
Figure = Annotated[float, _NUMBER]
Value = Annotated[int | float, _NUMBER]


class Record(BaseModel):
    # Fields of a later release are kept, so that merging its runs loses nothing.
    model_config = ConfigDict(extra="allow", ser_json_inf_nan="strings")


class Element(Record):
    """One element of an output. Booleans are 0 and 1."""

    index: list[int]
    expected: Value
    actual: Value
    error: Figure
    allowance: Figure


class Accuracy(Record):
    """Signal-to-noise ratios. The reference is PyTorch on the quantised or narrowed model."""

    quantising_db: Figure | None = Field(default=None, description="Float against the reference.")
    runtime_db: Figure | None = Field(
        default=None, description="The reference against the runtime."
    )
    delivered_db: Figure | None = Field(default=None, description="Float against the runtime.")

    # Two honest runs of a quantised model can differ by this much.
    CLEAR_DB: ClassVar[float] = 1.5

    @property
    def nearness(self) -> str:
        """Where the runtime stands to the float model, compared with where its reference does."""
        if self.quantising_db is None or self.delivered_db is None:
            return ""
        if abs(self.delivered_db - self.quantising_db) > self.CLEAR_DB:
            return "nearer" if self.delivered_db > self.quantising_db else "further"
        return "about as near"


class Agreement(Record):
    """One figure of the model's task, over all its vectors. `low` to `high` is a 95% interval."""

    name: str = Field(description="top1, top5, cosine, kl or snr.")
    against: Literal["reference", "float"] = "reference"
    value: Figure
    low: Figure | None = None
    high: Figure | None = None
    samples: int
    predictions: int = Field(description="The rows or tokens of all the samples.")
    worst: list[tuple[str, Figure]] = Field(default_factory=list, description="Vectors, by name.")
    requirements: dict[str, bool] = Field(default_factory=dict, description="Whether each is met.")

    def spell(self, value: float) -> str:
        """With enough digits that nothing short of perfect looks perfect."""
        if self.name == "snr":
            return "exact" if value == math.inf else f"{value:.1f}"
        if self.name == "kl":
            return f"{value:.2g}"
        digits = min(math.ceil(-math.log10(1 - value)) + 1, 16) if value < 1 else 0
        if self.name == "cosine" and digits > _MOST_DIGITS:
            return f"1 - {1 - value:.0e}"
        if self.name in SHARES:
            return f"{value:.{max(digits - 2, 0 if value in (0, 1) else 1)}%}"
        return f"{value:.{digits and max(digits, 3)}f}"

    @property
    def interval(self) -> str:
        if self.low is None or self.high is None or self.low == self.high:
            return ""
        return f"{self.spell(self.low)} to {self.spell(self.high)}"

    def __str__(self) -> str:
        return self.spell(self.value) + f" ({self.interval})" * bool(self.interval)


class Layer(Record):
    """The verdict on one part of a model, given PyTorch's own inputs."""

    name: str
    module: str = Field(default="", description="The class of its module.")
    ops: list[str] = Field(default_factory=list)
    status: Status
    kind: Kind | None = None
    message: str = ""
    allowance_used: Figure | None = None
    max_steps: Figure | None = None
    own: Accuracy = Field(default_factory=Accuracy, description="On the reference's inputs.")
    total: Accuracy = Field(default_factory=Accuracy, description="With what it inherits.")


class Drift(Record):
    """A sequence of calls in which the runtime got its own outputs back. It is no verdict."""

    calls: int = Field(description="How many of them ran.")
    snr_db: list[Figure | None] = Field(default_factory=list, description="By call.")
    parts_at: int | None = Field(default=None, description="The first with another integer.")

    def __str__(self) -> str:
        if not self.calls:
            return "running free, it gave no output"
        last = f"call {self.calls - 1}"
        facts = (
            [] if self.parts_at is None else [f"first chooses otherwise at call {self.parts_at}"]
        )
        if (snr := self.snr_db[-1]) is not None:
            facts.append(
                f"equals PyTorch at {last}" if snr == math.inf else f"has {snr:.0f} dB at {last}"
            )
        return f"running free, it {' and '.join(facts) or f'equals PyTorch up to {last}'}"


class Generation(Record):
    """What PyTorch and the runtime write, each from its own tokens."""

    expected: str
    actual: str
    tokens: int = Field(description="How many the runtime wrote.")
    kl: list[Figure] = Field(description="By token, with PyTorch's tokens before it.")
    parts_at: int | None = Field(default=None, description="The first token that differs, from 0.")
    choices: list[str] = Field(default_factory=list, description="PyTorch's, and the runtime's.")
    margin: Figure | None = Field(default=None, description="Between those, in PyTorch's logits.")
    status: Status | None = Field(default=None, description="Of that call alone.")

    def __str__(self) -> str:
        if self.parts_at is None:
            return f"all {self.tokens} tokens are the same" if self.tokens else "it wrote nothing"
        own, other = self.choices
        text = f"token {self.parts_at} is {other!r}, where PyTorch has {own!r}"
        text += "" if self.margin is None else f" by a margin of {self.margin:.2g}"
        causes = {
            "pass": "a near tie, which rounding may decide either way",
            "mismatch": "a fault, beyond what rounding may do",
        }
        return (
            f"{text}: {causes.get(self.status or '', 'the judge cannot tell a tie from a fault')}"
        )


class KeptModule(Record):
    """A module that must stay in float32. The cause is `model` if PyTorch needs that too."""

    name: str
    module: str = Field(description="Its class.")
    cause: Literal["model", "runtime"]
    overflows: bool = Field(description="If not, it loses accuracy.")
    message: str = ""


class Promotion(Record):
    """What mends a half-precision model, and how it fared on the runtime with that."""

    modules: list[KeptModule] = Field(default_factory=list)
    status: Status | None = Field(default=None, description="With those modules in float32.")
    message: str = ""
    before_db: Figure | None = Field(default=None, description="Against the float model.")
    after_db: Figure | None = None
    generation: Generation | None = None
    code: str = Field(default="", description="Python that applies it.")
    obstacle: str = Field(default="", description="Why the search ended early.")

    @property
    def is_confirmed(self) -> bool:
        return self.status == "pass" and not self.obstacle

    def phrases(self) -> list[str]:
        """The outcome, then the cause, then the modules by kind."""
        count = f"{len(self.modules)} module{'s' * (len(self.modules) != 1)}"
        if self.is_confirmed:
            outcome = f"with {count} in float32 it passes, which a run confirmed"
            if self.before_db is not None and self.after_db is not None:
                outcome += (
                    f": {self.after_db:.0f} dB against the float model, from {self.before_db:.0f}"
                )
        else:
            why = self.obstacle or f"with {count} in float32 it is {self.status}: {self.message}"
            outcome = f"no modules were found whose promotion to float32 mends it: {why}"
        groups: dict[tuple[str, bool, str], list[KeptModule]] = defaultdict(list)
        for kept in self.modules:
            groups[kept.cause, kept.overflows, kept.module].append(kept)
        causes = {cause for cause, _, _ in groups}
        found = [outcome, *(text for cause, text in _CAUSES.items() if cause in causes)]
        for (cause, overflows, module), (first, *others) in groups.items():
            problem = "overflows" if overflows else "loses accuracy"
            more = f" and {len(others)} more" * bool(others)
            place = "in PyTorch" if cause == "model" else "on the runtime"
            text = f"{module} {problem} {place}, in {first.name or 'the model'}{more}"
            found.append(text + f": {first.message}" * (overflows and cause == "model"))
        return found


class VectorResult(Record):
    """The verdict on one vector. The figures cover all its calls and outputs.

    `step` (from 0, for a sequence) and `output` locate `worst`: the first bad call's worst element.
    `samples` are further elements of that output, for failures only.
    """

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
    non_finite_errors: int | None = Field(default=None, description="Finite on one side only.")
    max_abs_error: Figure | None = None
    max_finite_error: Figure | None = Field(
        default=None, description="Of a mismatch, apart from its misplaced NaN and infinity."
    )
    max_ulps: Figure | None = None
    max_steps: Figure | None = Field(default=None, description="Of a quantised output.")
    snr_db: Figure | None = None
    allowance_used: Figure | None = None
    quantisation_snr_db: Figure | None = None
    accuracy: Accuracy | None = Field(default=None, description="If quantised or narrowed.")
    drift: Drift | None = None
    generation: Generation | None = None
    screened: bool = Field(
        default=False, description="Whether it was only compared with samples judged in full."
    )
    by_parts: bool = Field(default=False, description="Whether its layers gave the verdict.")
    layer: str | None = Field(default=None, description="The one that the errors are from, if any.")
    worst: Element | None = None
    samples: list[Element] = Field(default_factory=list)
    notes: list[str] = Field(default_factory=list)
    calls: int = 1
    untested: list[tuple[int, int]] = Field(
        default_factory=list, description="Each call and output where a wrong answer would pass."
    )
    blank: list[tuple[int, int]] = Field(
        default_factory=list, description="Those where only zeros, NaN or infinity are expected."
    )
    flat_tolerance: bool = Field(
        default=False, description="Whether an operator had no float64 form to be judged by."
    )

    @property
    def finite_error(self) -> float | None:
        """Format 1 left NaN and infinity out of `max_abs_error`."""
        return self.max_abs_error if self.max_finite_error is None else self.max_finite_error


class Delegation(Record):
    delegated: int
    total: int


class Cell(Record):
    """One case, dtype and runner. Its status, kind, stage and message are its worst vector's."""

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
    signature: Signature | None = Field(default=None, description="Of a failure.")
    vectors: list[VectorResult] = Field(default_factory=list)
    layers: list[Layer] = Field(default_factory=list, description="If they were judged apart.")
    layers_vector: str = Field(default="", description="The one that their figures are from.")
    task: str = Field(default="", description="What the model is for, if its case says so.")
    agreement: list[Agreement] = Field(default_factory=list)
    promotion: Promotion | None = Field(default=None, description="For half precision.")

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
    lowered_ops: list[str] = Field(default_factory=list, description="In the toolchain's terms.")
    packed: bool = False
    cached: bool = False
    flaky: bool = False
    overrides: list[str] = Field(default_factory=list, description="Tolerances, with reasons.")
    notes: list[str] = Field(default_factory=list)
    baseline: Literal["known", "changed", "fixed"] | None = None
    baseline_note: str = ""
    seconds: float = 0.0
    worker: str = Field(
        default="", description="The pytest-xdist gateway, on the environment's host."
    )
    log: str = Field(default="", description="The log's path within the run's folder.")
    log_tail: str = ""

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
        return self.failed and self.baseline != "known"

    @property
    def how(self) -> Signature:
        """Its signature. Passes and format 1 store none, and a view of some vectors has another."""
        stored = self.signature
        if stored and stored.symptom[:3] == (self.status, self.kind, self.stage):
            return stored
        return Signature.of(self, self.ops)

    @property
    def has_verdict(self) -> bool:
        return self.failed or self.status == "pass"

    @property
    def undecided(self) -> bool:
        """Whether this is inconclusive, and no baseline accepts that."""
        return self.status == "inconclusive" and self.baseline != "known"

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
    flushes_subnormals: bool = False
    boundary_dtypes: dict[str, str] = Field(default_factory=dict)

    def phrases(self) -> list[str]:
        """The declarations on precision, in words."""
        found = [f"computes in {self.compute_dtype}"] if self.compute_dtype else []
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
    options: dict[str, Any] = Field(default_factory=dict)
    version: str = Field(default="", description="That of the runtime's main package.")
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


class Comparison(Record):
    """A run's differences from an earlier one, worst first."""

    old_started: str
    environments: dict[str, list[str]] = Field(description="What changed, by runner.")
    changes: list[Change]


class Run(Record):
    """The cells of a run, and the environments that they ran in."""

    format: int = FORMAT
    started: str = ""
    finished: str = ""
    selection: dict[str, Any] = Field(default_factory=dict, description="The run's options.")
    shard: Shard | None = None
    missing_shards: list[Shard] = Field(default_factory=list, description="Of a merged run.")
    merged_shards: list[Shard] = Field(default_factory=list, description="Those that it holds.")
    comparison: Comparison | None = Field(
        default=None, exclude=True, description="For reports only."
    )
    stale_baseline_entries: list[str] = Field(default_factory=list)
    notes: list[str] = Field(default_factory=list)
    environments: dict[str, Environment] = Field(default_factory=dict)
    cells: list[Cell]

    @property
    def runners(self) -> list[str]:
        return list(dict.fromkeys(cell.runner for cell in self.cells))

    def rows(self) -> dict[str, dict[str, Cell]]:
        """The matrix: cells by row and runner."""
        rows: dict[str, dict[str, Cell]] = defaultdict(dict)
        for cell in self.cells:
            rows[cell.row][cell.runner] = cell
        return dict(rows)

    def suspect_rows(self) -> list[str]:
        """Rows that several runners tried and all failed: suspect the case or the judge first."""
        suspects = []
        for row, cells in self.rows().items():
            tried = [
                cell
                for runner, cell in cells.items()
                if cell.failed or (cell.status in ("pass", "inconclusive") and runner != _CONTROL)
            ]
            if all(cell.failed for cell in tried) and self._are_independent(tried):
                suspects.append(row)
        return suspects

    def _are_independent(self, cells: list[Cell]) -> bool:
        """Whether two of the cells failed in different code."""

        def toolchain(cell: Cell) -> str:
            environment = self.environments.get(cell.environment)
            return next(iter(environment.versions), "") if environment else ""

        def share_code(a: Cell, b: Cell) -> bool:
            if a.runner.partition("@")[0] == b.runner.partition("@")[0]:
                return True
            is_one_refusal = a.stage == "compile" and a.message and a.how.equals(b.how)
            return toolchain(a) == toolchain(b) and bool(a.fallback or b.fallback or is_one_refusal)

        return not all(share_code(*pair) for pair in combinations(cells, 2))

    def command(self, cell: Cell, verb: str = "run") -> str:
        """The shell command that applies `run`, `explain` or `bisect` to one cell."""
        environment = self.environments.get(cell.environment)
        runner = (environment.selector if environment else "") or cell.runner
        words = [cell.source or cell.suite, "--case", cell.case, "--dtype", cell.dtype]
        words += ["--runner", runner]
        for option in ("config", "tolerances", "cell_timeout", "memory_limit"):
            if value := self.selection.get(option):
                words += [f"--{option.replace('_', '-')}", str(value)]
        if isinstance(classes := self.selection.get("vectors"), list) and classes:
            words += ["--vectors", ",".join(map(str, classes))]
        words += ["--layers"] * bool(self.selection.get("layers"))
        return shlex.join(["runparity", verb, *words])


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
