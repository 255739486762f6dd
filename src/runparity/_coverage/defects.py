"""The known defects that a graph could meet, for a terminal and as JSON."""

import itertools
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from rich.text import Text

from runparity._api.defects import HEADINGS
from runparity._base.text import counted, line
from runparity._coverage.graph import Graph
from runparity._runs.defects.catalogue import Catalogue, Toolchain
from runparity._runs.defects.foresight import Prospect, is_foreseeable, prospects, toolchains_of

_MOST_PLACES = 3
# Nearly every graph has many such on some runtime. More are only counted, until one is chosen.
_MOST_EDGES = 5
_STYLES = {"wrong": "bold red", "edge": "bold"}


@dataclass
class Outlook:
    """Without `runners` it covers every toolchain. `modules` has the first to make each call."""

    runners: Sequence[str]
    toolchains: Catalogue
    found: list[Prospect]
    modules: dict[str, str]

    @classmethod
    def of(cls, graph: Graph, catalogue: Catalogue, runners: Sequence[str]) -> "Outlook":
        toolchains = toolchains_of(catalogue, runners)
        return cls(runners, toolchains, prospects(toolchains, graph.calls), graph.calls)

    def places(self, prospect: Prospect) -> list[str]:
        """Each operator and dtype once, with the first module in which it stands."""
        found: dict[str, str] = {}
        for call in prospect.calls:
            module = self.modules[" ".join([call.op, ",".join(call.dtypes), *(call.options or ())])]
            found.setdefault(f"{call.op} in {call.dtype}".removesuffix(" in -"), module)
        return [f"{call} ({module})" if module else call for call, module in found.items()]


def as_lines(outlook: Outlook) -> Iterator[Text]:
    on = f" on {', '.join(outlook.runners)}" if outlook.runners else ""
    if not outlook.toolchains:
        yield line(f"No catalogue has defects{on}.")
        return
    edges = [each for each in outlook.found if each.severity == "edge"]
    others = len(outlook.found) - len(edges)
    count = counted(others, "known defect") if others else "no known defect"
    more = f", and {len(edges):,} on edge values, such as NaN or huge numbers" if edges else ""
    yield line(f"This graph could meet {count}{on} with ordinary inputs{more}.", "bold")
    for severity, group in itertools.groupby(outlook.found, lambda each: each.severity):
        yield from (Text(), Text(HEADINGS[severity], _STYLES.get(severity, "bold yellow")))
        if severity == "edge" and not outlook.runners and edges[_MOST_EDGES:]:
            counts = Counter(_name(each.toolchain) for each in group).most_common()
            yield line(f"  {', '.join(f'{name}: {n}' for name, n in counts)}")
            yield Text("  To list them, give --runner.", "dim")
            continue
        for each in group:
            yield line(f"  {_name(each.toolchain)}: {each.defect.title}")
            yield line(f"    {'; '.join(_facts(outlook, each))}", "dim")
    unseen = sum(not is_foreseeable(d) for each in outlook.toolchains for d in each.defect)
    hidden = f" {counted(unseen, 'further defect')} cannot be told from a graph." if unseen else ""
    yield from (Text(), Text(f"Only `runparity check` gives a verdict.{hidden}"))


def as_json(outlook: Outlook) -> list[dict[str, Any]]:
    told = {"id", "title", "releases", "fixed_in", "upstream", "reaches_models"}
    return [
        {
            **each.defect.model_dump(include=told),
            "severity": each.severity,
            "runners": each.toolchain.runners,
            "places": outlook.places(each),
        }
        for each in outlook.found
    ]


def _facts(outlook: Outlook, prospect: Prospect) -> Iterator[str]:
    places, defect = outlook.places(prospect), prospect.defect
    more = f" and {len(places) - _MOST_PLACES} more" if places[_MOST_PLACES:] else ""
    yield f"at {', '.join(places[:_MOST_PLACES])}{more}"
    yield from [f"seen in {', '.join(defect.releases)}"] if defect.releases else []
    yield f"fixed in {defect.fixed_in}" if defect.fixed_in else "no fix is known"
    yield from filter(None, [defect.id, defect.upstream])


def _name(toolchain: Toolchain) -> str:
    return toolchain.toolchain or ", ".join(toolchain.runners)
