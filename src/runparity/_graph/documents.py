"""A graph's JSON. Released profiles hold these very fields, in this order. Imports no torch."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field


class _Document(BaseModel):
    model_config = ConfigDict(extra="forbid", ser_json_inf_nan="strings")


class StoredStep(_Document):
    """One operator call. storing.py spells the arguments."""

    op: str
    args: list[Any]
    kwargs: dict[str, Any] = Field(default_factory=dict)
    results: list[str]
    unpacks: bool = False


class StoredWeight(_Document):
    tensor: str
    kind: Literal["parameter", "buffer", "constant"]


class StoredGraph(_Document):
    """`dynamic` has the least and greatest size of each axis of an input that may vary."""

    inputs: list[str]
    weights: dict[str, StoredWeight] = Field(default_factory=dict)
    steps: list[StoredStep]
    outputs: list[str]
    dynamic: dict[str, dict[int, tuple[int, int | None]]] = Field(default_factory=dict)
