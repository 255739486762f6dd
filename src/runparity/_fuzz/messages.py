"""What the hunt asks of its hunters, and what they answer. It all travels as JSON."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter

from runparity._api.records import Cell, Environment
from runparity._engine.settings import EngineSettings
from runparity._fuzz.experience import Experience
from runparity._runs.defects.catalogue import Toolchain
from runparity._setup.config import FuzzSource
from runparity._workers.specs import RunnerSpec


class Lineage(BaseModel):
    """All that decides which graph has which number. With `hosts`, each grows from one of those."""

    seed: int
    sources: dict[str, FuzzSource]
    hosts: list[str] = []


class Briefing(BaseModel):
    lineage: Lineage
    runners: dict[str, RunnerSpec]
    engine: EngineSettings
    catalogue: list[Toolchain]
    packs: bool


class Screen(BaseModel):
    """Choose among the graphs of a round, and try them in a pack."""

    kind: Literal["screen"] = "screen"
    runner: str
    round: int
    experience: Experience


class Examine(BaseModel):
    """Evaluate a graph alone, and reduce a failure unless it is an error with a `met` wording."""

    kind: Literal["examine"] = "examine"
    runner: str
    number: int
    met: set[str]


class Deliver(BaseModel):
    """Write the case file and the script of the graph that was examined last."""

    kind: Literal["deliver"] = "deliver"


Request = Screen | Examine | Deliver
REQUEST: TypeAdapter[Request] = TypeAdapter(Annotated[Request, Field(discriminator="kind")])


class Catch(BaseModel):
    number: int
    cell: Cell
    log: str = ""


class Reply(BaseModel):
    model_config = ConfigDict(
        ser_json_bytes="base64", val_json_bytes="base64", ser_json_inf_nan="strings"
    )

    environment: Environment | None = None
    catches: list[Catch] = []
    # The graphs that are still to be examined.
    left: list[int] = []
    # How many were not run, by the reason.
    dropped: dict[str, int] = {}
    files: dict[str, bytes] = {}
    script_shows: bool | None = None
    notes: list[str] = []
    # The hunt cannot go on, through the user's fault or through ours.
    wrong_call: str = ""
    fault: str = ""
