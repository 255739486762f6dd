"""What a bundle states: certificate.json. The reports show this and nothing else."""

from typing import Any, Literal

from pydantic import Field

from runparity._api.cases import Category
from runparity._api.runner import Execution
from runparity._api.sweep_records import SweepResult
from runparity._api.vocabulary import Figure
from runparity._certify.documents import Document, Extensible

# Raise it for a new verdict, state or outcome, or a new rule from the vectors' statuses to those.
# Other fields, figures, wording, pages and the judge may change without it.
BUNDLE_FORMAT = 2
MAX_REASON = 2000

Verdict = Literal["conformant", "conformant with waivers", "not conformant"]
# What a waiver can excuse: something was tried, and is known to go wrong.
Waivable = Literal[
    "crash", "timeout", "error", "mismatch", "unsupported", "unrepeatable", "fallback"
]
Shortfall = Literal["missing", "not executed", "inconclusive", Waivable]
State = Literal["pass", "waived", "failed", "inconclusive"]


class ProfileId(Extensible):
    name: str
    version: int
    summary: str
    sha256: str
    allows_flushing: bool


class System(Extensible):
    """`environment` is the runner's, as in results.json. `host` is the machine that compiled."""

    format: int = 1
    profile_sha256: str
    started: str
    environment: dict[str, Any]
    host: dict[str, Any]
    tools: dict[str, str]


class Waiver(Document):
    """Without `vectors` or `outcomes` it excuses any."""

    rows: list[str] = Field(min_length=1)
    reason: str = Field(pattern=r"\S", max_length=MAX_REASON)
    vectors: list[str] = Field(default_factory=list)
    outcomes: list[Waivable] = Field(default_factory=list)


class Fault(Extensible):
    """Without `vectors` it is the whole row's. `waiver` counts the certificate's from 1."""

    outcome: Shortfall
    detail: str
    vectors: list[str] = Field(default_factory=list)
    waiver: int | None = None


class VectorFigures(Extensible):
    """A vector's worst figures over the repeats. They are None if nothing could be compared."""

    name: str
    category: Category
    agrees: bool
    allowance_used: Figure | None = None
    max_ulps: Figure | None = None
    max_abs_error: Figure | None = None


class RowResult(Extensible):
    """`notes` are what the runner did besides its first recipe, and what proves nothing."""

    id: str
    family: str
    ops: list[str]
    state: State
    faults: list[Fault]
    vectors: list[VectorFigures]
    notes: list[str]
    sweep: SweepResult | None = Field(default=None, description="Of its worst run.")


class Signer(Document):
    """The key that the bundle says signed it. Only the verifier's own copy authenticates."""

    fingerprint: str
    public_key: str


class Issuer(Document):
    """Digests of the code that judged the outputs, and of the code that drew each page.

    They are the signer's word. So they decide only whether a difference is called tampering, and
    never make a verifier accept what its own code does not give.
    """

    judge: str = ""
    pages: dict[str, str] = Field(default_factory=dict)


class Certificate(Extensible):
    """A runner's verdict on a profile, as the writers in `runparity.certificates` get it."""

    format: int = BUNDLE_FORMAT
    headline: str
    verdict: Verdict
    execution: Execution
    hardware_certificate: bool
    runner: str
    profile: ProfileId
    repeats: int
    issued: str
    signer: Signer | None
    issuer: Issuer = Field(default_factory=Issuer)
    system: System
    waivers: list[Waiver]
    rows: list[RowResult]
