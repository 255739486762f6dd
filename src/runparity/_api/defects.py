"""One cause of a run's failures."""

from typing import Literal, get_args

from pydantic import Field

from runparity._api.vocabulary import Record

Severity = Literal["wrong", "edge", "precision", "crash", "refusal"]
# Gravest first.
SEVERITIES: tuple[Severity, ...] = get_args(Severity)
HEADINGS = {
    "wrong": "Wrong on ordinary inputs",
    "edge": "Wrong on edge values",
    "precision": "Imprecise",
    "crash": "Crashes and errors",
    "refusal": "Refusals",
}


class Defect(Record):
    """On one runner. Each failed cell is in the `cells` of exactly one."""

    id: str
    title: str
    runner: str
    severity: Severity
    cells: list[str] = Field(default_factory=list, description="The best example is first.")
    also: list[str] = Field(
        default_factory=list, description="Cells that show it, and a graver failure too."
    )
    is_new: bool = Field(default=False, description="Whether no catalogue has it.")
    is_guess: bool = Field(default=False, description="Whether the evidence leaves room for doubt.")
    guessed: list[str] = Field(
        default_factory=list, description="Cells in which another operator may be the cause."
    )
    evidence: str = Field(default="", description="Why these cells go together.")
    reaches_models: bool = False
    example: str = ""
    releases: list[str] = Field(default_factory=list, description="Those known to have it.")
    fixed_in: str = Field(default="", description="The first release known to be without it.")
    upstream: str = Field(default="", description="The address of its report.")

    @property
    def every_cell(self) -> list[str]:
        """The ids of all that show it, with the best example first."""
        return [*self.cells, *self.also]

    @property
    def heading(self) -> str:
        return HEADINGS[self.severity]

    def label(self, cell_id: str = "") -> str:
        """With a cell, it says whether that one is only guessed to show it."""
        doubt = ", a guess" * (self.is_guess or cell_id in self.guessed)
        return f"{self.title} ({'uncatalogued' if self.is_new else self.id}{doubt})"
