"""Writing a run's failures into baseline files."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from runparity._api.records import Cell, Environment, Run
from runparity._base.errors import UsageError
from runparity._runs.baselines.baseline import Scope, difference, file_name, is_shipped_file
from runparity._runs.baselines.document import Block, Document
from runparity._runs.baselines.entries import (
    EVERY_VECTOR,
    Entry,
    Pin,
    Solo,
    cell_key,
    is_for,
    without_release,
)
from runparity._runs.baselines.pins import (
    MAX_GROWTH,
    corrupts_memory,
    failing_vectors,
    pin_of,
    with_lucky_garbage,
)

_MAX_REASON = 160


@dataclass
class Accepted:
    added: list[str] = field(default_factory=list)
    updated: list[str] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)
    files: list[Path] = field(default_factory=list)
    unstable: int = 0


class _Place(NamedTuple):
    """Where a cell's entries are, and which machines they are for."""

    document: Document
    blocks: list[Block]
    limits: dict[str, str | None]
    hardware: Mapping[str, Any]


def accept(
    run: Run,
    place: Path,
    platform: str | None,
    cpu_feature: str | None,
    repeats: Mapping[str, Sequence[Cell]] | None = None,
) -> Accepted:
    """`place` is one file, or a folder with a file for each suite and runner.

    Entries for cells that the run does not hold, or for other machines, stay as they are.
    `repeats` are further results of some cells, which show what is unstable.
    """
    is_file = place.is_file() or (bool(place.suffix) and not place.is_dir())
    documents = {path: Document(path) for path in ([place] if is_file else place.glob("*.toml"))}
    holders = {key: document for document in documents.values() for key in document.blocks}
    accepted = Accepted()
    existing = {without_release(cell.id) for cell in run.cells}
    limits = {"platform": platform, "cpu_feature": cpu_feature}
    named = {
        cell: defect.id
        for cell, defect in run.defects_by_cell().items()
        if not (defect.is_new or cell in defect.guessed)
    }
    for cell in run.cells:
        if cell.status in ("incomplete", "skipped"):
            continue
        path = place if is_file else place / file_name(cell.suite, cell.runner)
        if path not in documents:
            documents[path] = Document(path)
        document = holders.get(cell_key(cell.id), documents[path])
        environment = run.environments.get(cell.environment, Environment())
        if environment.adapter and document.path.name == file_name(cell.suite, cell.runner):
            _require_own_file(
                document.path, Scope(cell.suite, cell.runner, cell.source, environment.adapter)
            )
        same_key = document.blocks.get(cell_key(cell.id), [])
        blocks = [block for block in same_key if is_for(block.entry.cell, cell.id, existing)]
        is_whole = not run.selection.get("vectors")
        again = (repeats or {}).get(cell.id, [])
        facts = {"seen_with": environment.version, "defect": named.get(cell.id, "")}
        entries = _Place(document, blocks, limits, environment.hardware)
        _accept_failure(cell, again, facts, entries, is_whole, accepted)
        _accept_solo(cell, document, blocks)
    for stale in run.stale_baseline_entries:
        key = cell_key(stale)
        if key in holders and holders[key].blocks.pop(key, []):
            accepted.removed.append(stale)
    accepted.files = [path for path, document in documents.items() if document.save(is_file)]
    return accepted


@functools.cache
def _require_own_file(path: Path, column: Scope) -> None:
    if is_shipped_file(path) and not column.is_shipped:
        raise UsageError(
            f"{path} is for runparity's own {column.suite} on its own {column.runner}. Name a file "
            "with --baseline, or rename your suite or runner."
        )


def _accept_failure(
    cell: Cell,
    repeats: Sequence[Cell],
    facts: dict[str, str],
    place: _Place,
    is_whole: bool,
    accepted: Accepted,
) -> None:
    document, blocks, limits, hardware = place
    matching = [
        (block, block.entry)
        for block in blocks
        if isinstance(block.entry, Entry)
        and block.entry.applies_to(hardware)
        and (not any(limits.values()) or block.entry.model_dump(include=set(limits)) == limits)
    ]
    pins = _pins(cell, repeats, is_whole)
    accepted.unstable += any(pin.unstable for pin in pins.values())
    if pins and not matching:
        reason = _reason(cell, *repeats)
        fields = {"cell": without_release(cell.id), **facts, **limits}
        document.add(Block.of(Entry.model_validate({**fields, "reason": reason, "vectors": pins})))
        accepted.added.append(cell.id)
    for block, entry in matching:
        ran = {vector.name for vector in cell.vectors}
        unseen = {} if is_whole else {k: pin for k, pin in entry.vectors.items() if k not in ran}
        if cell.status == "compiled":
            # Only compiling was seen to work. What another machine executed still stands.
            unseen |= {k: pin for k, pin in entry.vectors.items() if pin.stage != "compile"}
        vectors = {**unseen, **pins, **_still_unstable(entry, pins, cell, bool(repeats))}
        if vectors.get(EVERY_VECTOR) == Pin(unstable=True) and not difference(cell, entry):
            vectors = {EVERY_VECTOR: vectors[EVERY_VECTOR]}
        if vectors and _still_describes(entry, vectors, cell):
            continue
        document.remove(block)
        if vectors:
            update = {"vectors": vectors, **facts}
            if entry.defect and not difference(cell, entry):
                del update["defect"]  # It is the same failure, whatever the catalogue here has.
            statuses = {pin.status for pin in entry.vectors.values()}
            if failing_vectors(cell) and statuses.isdisjoint((cell.status, None)):
                update["reason"] = _reason(cell)
            document.add(block.rewritten(entry.model_copy(update=update)))
        (accepted.updated if vectors else accepted.removed).append(cell.id)


def _accept_solo(cell: Cell, document: Document, own: list[Block]) -> None:
    blocks = [block for block in own if isinstance(block.entry, Solo)]
    reason = ""
    if cell.status == "compiled":
        reason = "compiles, but was not executed"
    elif cell.status in ("pass", "mismatch") and cell.retried:
        reason = f"needs the recipe {cell.recipe}"
    if reason and not blocks:
        document.add(Block.of(Solo(cell=without_release(cell.id), reason=reason)))
    for block in [] if reason else blocks:
        document.remove(block)


def _reason(*results: Cell) -> str:
    message = next((result.message for result in results if result.message), "")
    return message.partition("\n")[0][:_MAX_REASON]


def _pins(cell: Cell, repeats: Sequence[Cell], is_whole: bool) -> dict[str, Pin]:
    results = [cell, *repeats]
    if any(map(corrupts_memory, results)):
        return {EVERY_VECTOR: Pin(unstable=True)}
    pins = {}
    for vector in (vector for result in results for vector in failing_vectors(result)):
        same = [other for r in results for other in r.vectors if other.name == vector.name]
        pins[vector.name] = pin_of(same or [vector])
    pins = with_lucky_garbage(pins)
    alike = len(pins) == len(cell.vectors) and len(set(pins.values())) == 1
    if is_whole and alike and cell.failed and cell.status != "mismatch":
        return {EVERY_VECTOR: next(iter(pins.values()))}
    return pins


def _still_unstable(
    entry: Entry, pins: dict[str, Pin], cell: Cell, was_repeated: bool
) -> dict[str, Pin]:
    """One result cannot show that an unstable failure is steady, nor that it is gone."""
    kept = {}
    for name, pin in entry.vectors.items():
        now = pins.get(name) or pins.get(EVERY_VECTOR)
        if not pin.unstable or cell.stage in ("reference", "export", "compile"):
            continue
        # `*` stands for the others too, and outlasts a day on which none of them crashed.
        if (now is None and not was_repeated) or (name == EVERY_VECTOR and pins and not pin.status):
            kept[name] = pin
        elif now and (now.unstable or not was_repeated):
            kept[name] = Pin(unstable=True, status=pin.status if now.status == pin.status else None)
    return kept


def _still_describes(entry: Entry, pins: dict[str, Pin], cell: Cell) -> bool:
    """Small changes leave the entry alone, so that reviews show only what matters."""
    if entry.vectors.keys() != pins.keys() or difference(cell, entry):
        return False
    if any(pin.unstable and pin != entry.vectors[name] for name, pin in pins.items()):
        return False
    errors = [(entry.vectors[name].error, pin.error) for name, pin in pins.items()]
    return not any(was and now is not None and now * MAX_GROWTH < was for was, now in errors)
