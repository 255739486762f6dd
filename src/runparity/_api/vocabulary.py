"""The words and the base class of everything that a run stores."""

from typing import Annotated, Literal, get_args

from pydantic import BaseModel, ConfigDict, WithJsonSchema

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
# The kinds of a mismatch whose outputs have the right form, and wrong numbers.
WRONG_VALUES: tuple[Kind, ...] = ("values", "special-values", "precision")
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
