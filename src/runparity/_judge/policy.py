"""Tolerance policies: the shipped one, and a user's file laid over it."""

import hashlib
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, Field, model_validator

from runparity._api.tolerance import Tolerance
from runparity._base.dtypes import FLOATS, dtype_name
from runparity._base.errors import UsageError, unknown
from runparity._base.files import Table, read_toml, validate
from runparity._base.plugins import data_folder
from runparity._judge.expected import DEVIATIONS

_PLAIN = "torch-testing"
_SELECTORS = ("op", "case", "runner", "dtype")


def _dtype(name: object) -> str:
    try:
        return dtype_name(name)
    except UsageError as error:
        raise ValueError(str(error)) from None


def _by_float(tables: Any) -> Any:
    if not isinstance(tables, Mapping):
        return tables
    named = {_dtype(name): table for name, table in tables.items()}
    if len(named) < len(tables):
        raise ValueError("one dtype has two tables. Keep one.")
    for name in named.keys() - set(FLOATS):
        raise ValueError(f"{name} has no tolerances. Choose from: {', '.join(FLOATS)}.")
    return named


def _folded(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else value


_Number = Annotated[float, Field(ge=0, allow_inf_nan=False, strict=True)]
_Method = Annotated[Literal["derived", "plain"], BeforeValidator(_folded)]


class Limits(Table):
    """One dtype's table in tolerances.toml, which explains the fields."""

    deviations: _Number = DEVIATIONS
    rms: _Number = 1.5
    bias: _Number = 0.0
    cap: _Number = 0.0
    base: _Number = 0.0
    plain_rtol: _Number = 0.0
    plain_atol: _Number = 0.0
    reason: str = ""


class Override(Table):
    op: str | None = None
    case: str | None = None
    runner: str | None = None
    dtype: Annotated[str, BeforeValidator(_dtype)] | None = None
    reason: str = ""
    scale: _Number = 1.0
    rtol: _Number = 0.0
    atol: _Number = 0.0

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if not self.reason.strip():
            raise ValueError('an override needs a reason. Add reason = "...".')
        if not self.model_fields_set & {"scale", "rtol", "atol"}:
            raise ValueError("this override changes nothing. Set scale, rtol or atol.")
        return self

    def matches(self, row: str, ops: Sequence[str], runner: str) -> bool:
        case, _, dtype = row.rpartition("-")
        cases = [case, case.partition("/")[2]]
        operators = [*ops, *(op.rpartition(".")[0] for op in ops)]
        names = {
            "op": [*operators, *(op.removeprefix("aten.") for op in operators)],
            "case": [row, *cases, *(name.partition("[")[0] for name in cases)],
            "runner": [runner, runner.partition("@")[0]],
            "dtype": [dtype],
        }
        patterns = {key: getattr(self, key) for key in _SELECTORS}
        return all(_any_match(p, names[key]) for key, p in patterns.items() if p is not None)


def _any_match(pattern: str, names: Sequence[str]) -> bool:
    """Not fnmatch: brackets are part of a case's name."""
    expression = re.escape(pattern.strip()).replace(r"\*", ".*").replace(r"\?", ".")
    return any(re.fullmatch(expression, name, re.IGNORECASE) for name in names)


class Rules(BaseModel):
    """The policy as it applies to one cell."""

    method: _Method
    dtypes: dict[str, Limits]
    scale: float = 1.0
    rtol: float = 0.0
    atol: float = 0.0
    overrides: list[str] = []


class Policy(Table):
    name: str = ""
    method: _Method = "derived"
    reason: str = ""
    dtypes: Annotated[dict[str, Limits], BeforeValidator(_by_float)] = Field(default_factory=dict)
    overrides: tuple[Override, ...] = ()

    @property
    def label(self) -> str:
        digest = hashlib.sha256(self.model_dump_json(exclude={"name"}).encode()).hexdigest()
        return f"{self.name} {digest[:12]}"

    def rules(
        self, row: str, ops: Sequence[str], runner: str, tolerance: Tolerance | None
    ) -> Rules:
        """Of the case's own tolerance and the overrides that match, the last one applies."""
        shown = [f"{self.method} method: {self.reason}"] if self.reason else []
        shown += [f"{name} limits: {t.reason}" for name, t in self.dtypes.items() if t.reason]
        rules = Rules(method=self.method, dtypes=self.dtypes, overrides=shown)
        matching = [override for override in self.overrides if override.matches(row, ops, runner)]
        if change := matching[-1] if matching else tolerance:
            rules.scale, rules.rtol, rules.atol = change.scale, change.rtol, change.atol
            figures = (
                ("scale", change.scale, 1),
                ("rtol", change.rtol, 0),
                ("atol", change.atol, 0),
            )
            changed = ", ".join(
                f"{key} {value:g}" for key, value, usual in figures if value != usual
            )
            rules.overrides.append(f"{changed or 'scale 1'}: {change.reason}")
        return rules


def load_policy(name_or_path: str | Path | None) -> Policy:
    shipped = _shipped()
    name = str(name_or_path or shipped.name).strip()
    spelling = re.sub(r"[._]", "-", name.lower())
    if spelling == shipped.name:
        return shipped
    if spelling == _PLAIN:
        return shipped.model_copy(update={"name": _PLAIN, "method": "plain"})
    path = Path(name).expanduser()
    if not path.exists() and not path.suffix and len(path.parts) == 1:
        problem = unknown("tolerance policy", name, (shipped.name, _PLAIN))
        raise UsageError(f"{problem} Or give the path of a TOML file.")
    return _layered(shipped, validate(Policy, read_toml(path), path), path)


def _shipped() -> Policy:
    path = data_folder() / "tolerances.toml"
    return validate(Policy, read_toml(path), path)


def _layered(shipped: Policy, own: Policy, path: Path) -> Policy:
    if own.method != shipped.method and not own.reason.strip():
        raise UsageError(
            f'{path}: changing the method needs a reason. Add reason = "..." below it.'
        )
    dtypes = dict(shipped.dtypes)
    for name, table in own.dtypes.items():
        dtypes[name] = dtypes[name].model_copy(update=table.model_dump(exclude_unset=True))
        if dtypes[name] != shipped.dtypes[name] and not table.reason.strip():
            raise UsageError(f'{path}: [dtypes.{name}] needs a reason. Add reason = "...".')
    # A changed copy of the shipped file must not pass for it.
    name = own.name if own.name not in ("", shipped.name, _PLAIN) else path.name
    overrides = shipped.overrides + own.overrides
    return own.model_copy(update={"name": name, "dtypes": dtypes, "overrides": overrides})
