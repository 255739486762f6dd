"""Tolerance policies."""

from collections.abc import Sequence

from pydantic import BaseModel

from runparity._judge.tolerance import Tolerance


class Rules(BaseModel):
    overrides: list[str] = []


class Policy(BaseModel):
    name: str = "default"

    @property
    def label(self) -> str:
        return self.name

    def rules(self, row: str, ops: Sequence[str], runner: str, tolerance: Tolerance | None) -> Rules:
        return Rules(overrides=[tolerance.reason] if tolerance else [])


def load_policy(name_or_path: str | None) -> Policy:
    return Policy()
