"""Writing a run's failures into baseline files."""

import math
from dataclasses import dataclass, field
from pathlib import Path

from runparity._baselines.baseline import MAX_GROWTH, difference, failing_vectors, file_name
from runparity._baselines.document import Block, Document
from runparity._baselines.entries import (
    EVERY_VECTOR,
    Entry,
    Pin,
    Solo,
    cell_key,
    is_for,
    without_release,
)
from runparity._records import Cell, Environment, Run, VectorResult

_MAX_REASON = 160


@dataclass
class Accepted:
    added: list[str] = field(default_factory=list)
    updated: list[str] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)
    files: list[Path] = field(default_factory=list)


def accept(run: Run, place: Path, platform: str | None, cpu_feature: str | None) -> Accepted:
    """`place` is one file, or a folder with a file for each suite and runner.

    Entries for cells that the run does not hold, or for other machines, stay as they are.
    """
    is_file = place.is_file() or (bool(place.suffix) and not place.is_dir())
    documents = {path: Document(path) for path in ([place] if is_file else place.glob("*.toml"))}
    holders = {key: document for document in documents.values() for key in document.blocks}
    accepted = Accepted()
    existing = {without_release(cell.id) for cell in run.cells}
    limits = {"platform": platform, "cpu_feature": cpu_feature}
    for cell in run.cells:
        if cell.status in ("incomplete", "skipped"):
            continue
        path = place if is_file else place / file_name(cell.suite, cell.runner)
        if path not in documents:
            documents[path] = Document(path)
        document = holders.get(cell_key(cell.id), documents[path])
        environment = run.environments.get(cell.environment, Environment())
        same_key = document.blocks.get(cell_key(cell.id), [])
        blocks = [block for block in same_key if is_for(block.entry.cell, cell.id, existing)]
        is_whole = not run.selection.get("vectors")
        _accept_failure(cell, environment, document, blocks, limits, is_whole, accepted)
        _accept_solo(cell, document, blocks)
    for stale in run.stale_baseline_entries:
        key = cell_key(stale)
        if key in holders and holders[key].blocks.pop(key, []):
            accepted.removed.append(stale)
    accepted.files = [path for path, document in documents.items() if document.save(is_file)]
    return accepted


def _accept_failure(
    cell: Cell,
    environment: Environment,
    document: Document,
    blocks: list[Block],
    limits: dict[str, str | None],
    is_whole: bool,
    accepted: Accepted,
) -> None:
    matching = [
        (block, block.entry)
        for block in blocks
        if isinstance(block.entry, Entry)
        and block.entry.applies_to(environment.hardware)
        and (not any(limits.values()) or block.entry.model_dump(include=set(limits)) == limits)
    ]
    pins = _pins(cell, is_whole)
    if pins and not matching:
        reason = cell.message.partition("\n")[0][:_MAX_REASON]
        fields = {"cell": without_release(cell.id), "seen_with": environment.version, **limits}
        document.add(Block.of(Entry.model_validate({**fields, "reason": reason, "vectors": pins})))
        accepted.added.append(cell.id)
    for block, entry in matching:
        ran = {vector.name for vector in cell.vectors}
        unseen = {} if is_whole else {k: pin for k, pin in entry.vectors.items() if k not in ran}
        if cell.status == "compiled":
            # Only compiling was seen to work. What another machine executed still stands.
            unseen |= {k: pin for k, pin in entry.vectors.items() if pin.stage != "compile"}
        vectors = {**unseen, **pins}
        if vectors and _still_describes(entry, vectors, cell):
            continue
        document.remove(block)
        if vectors:
            update = {"vectors": vectors, "seen_with": environment.version}
            if cell.failed and cell.status not in {pin.status for pin in entry.vectors.values()}:
                update["reason"] = cell.message.partition("\n")[0][:_MAX_REASON]
            document.add(block.rewritten(entry.model_copy(update=update)))
        (accepted.updated if vectors else accepted.removed).append(cell.id)


def _accept_solo(cell: Cell, document: Document, own: list[Block]) -> None:
    blocks = [block for block in own if isinstance(block.entry, Solo)]
    reason = ""
    if cell.status == "compiled":
        reason = "compiles, but was not executed"
    elif cell.status == "pass" and cell.retried:
        reason = f"needs the recipe {cell.recipe}"
    if reason and not blocks:
        document.add(Block.of(Solo(cell=without_release(cell.id), reason=reason)))
    for block in [] if reason else blocks:
        document.remove(block)


def _pins(cell: Cell, is_whole: bool) -> dict[str, Pin]:
    pins = {vector.name: _pin(vector) for vector in failing_vectors(cell)}
    alike = len(pins) == len(cell.vectors) and len(set(pins.values())) == 1
    if is_whole and alike and cell.status != "mismatch":
        return {EVERY_VECTOR: next(iter(pins.values()))}
    return pins


def _pin(vector: VectorResult) -> Pin:
    error = vector.max_abs_error
    if error is not None and math.isfinite(rounded := float(f"{error:.1e}")):
        error = rounded
    return Pin(
        status=vector.status,
        kind=vector.kind,
        stage=vector.stage,
        error=error,
        wrong=vector.wrong_elements,
        non_finite=vector.non_finite_errors or 0,
    )


def _still_describes(entry: Entry, pins: dict[str, Pin], cell: Cell) -> bool:
    """Small changes leave the entry alone, so that reviews show only what matters."""
    if entry.vectors.keys() != pins.keys() or difference(cell, entry):
        return False
    errors = [(entry.vectors[name].error, pin.error) for name, pin in pins.items()]
    return not any(was and now is not None and now * MAX_GROWTH < was for was, now in errors)
