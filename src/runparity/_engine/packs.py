"""Many small cases in one compile. A pack can confirm what was expected, and nothing else."""

import logging
import math
import re
import time
from collections.abc import Callable, Sequence

import torch

from runparity._api.records import Cell, VectorResult
from runparity._api.runner import LoweredOp, read_facts
from runparity._api.signature import base_name, operators_named
from runparity._base.tensors import digest_of
from runparity._base.torch_internals import schema
from runparity._cases.flatten import Call
from runparity._cases.merging import SideBySide, member_prefix, merge
from runparity._cases.own_names import has_plain_names
from runparity._cases.programs import graphs, operators
from runparity._engine.analysis import Bench
from runparity._engine.evaluation import Evaluation
from runparity._engine.outcome import Outcome
from runparity._engine.refusals import Refusals
from runparity._engine.subject import Subject
from runparity._workers.attempt import Attempt, Failure
from runparity._workers.compile_input import CompileInput
from runparity._workers.compiler import Build
from runparity._workers.executor import Response

_LOG = logging.getLogger("runparity.packs")

MAX_MEMBERS = 64
_FEW_MEMBERS = 8
# A refused try costs two or three compiles alone. Past these, searching no longer pays.
_MIN_HALF = 4
_MIN_TRIES = 4
_MEMBERS_PER_TRY = 3
_MAX_NODES = 64
_MAX_BYTES = 4 * 2**20
_MEMBER_NODE = re.compile(r"(?<![A-Za-z0-9])m(\d+)_[a-z_]")


def can_pack(subject: Subject) -> bool:
    """Whether the case is small, and has none of the traits that company could hide."""
    program = subject.exported
    nodes = list(program.graph.nodes)
    inputs, results = nodes[: len(program.graph_signature.input_specs)], nodes[-1].args[0]
    values = [node.meta.get("val") for node in nodes]
    return (
        subject.size <= _MAX_BYTES
        and len(nodes) <= _MAX_NODES
        and not subject.is_streamed
        and subject.compile_input.digest is not None
        # A pack is renamed, saved and loaded.
        and has_plain_names(program)
        and not subject.compile_input.is_reloaded
        and subject.case.dynamic_shapes is None
        and not program.range_constraints
        and all(len(vector.calls) == 1 for vector in subject.vectors)
        and len(list(graphs(program))) == 1
        and all(op.namespace == "aten" and not schema(op).is_mutable for op in operators(program))
        and all(type(tensor) is torch.nn.Parameter for tensor in program.parameters())
        and bool(subject.arguments.positions)
        and all(node.users for node in inputs)
        and len(set(results) - set(inputs)) == len(results)
        and all(value.numel() for value in values if isinstance(value, torch.Tensor))
    )


def evaluate_packed(
    members: Sequence[Bench], refusals: Refusals, is_expected: Callable[[Cell], bool]
) -> list[Outcome]:
    """Return the cells that came out as expected. The caller evaluates all others alone."""
    clear = (m for m in members if m.column.description.toolchain not in _blamed_by(m))
    ordered = sorted(clear, key=lambda member: member.subject.job.dtype)
    pending = [(pack, 1) for pack in _divided(ordered, refusals)]
    judged: list[Evaluation] = []
    while pending:
        pack, tries = pending.pop()
        if len(pack) < 2 or tries > max(_MIN_TRIES, len(pack) // _MEMBERS_PER_TRY):
            continue
        attempt = pack[0].new_attempt()
        try:
            judged += _evaluate(pack, attempt)
            refusals.count_pack(len(pack), sank_late=False)
        except Failure as failure:
            if failure.status != "unsupported" or failure.stage != "compile":
                refusals.count_pack(len(pack), sank_late=True)
            _LOG.debug("%s: pack of %d: %.300s", pack[0].column.spec.name, len(pack), failure)
            if failure.status not in ("timeout", "incomplete", "invalid"):
                for rest in _smaller(pack, failure, str(attempt.log)):
                    parts = _divided(rest, refusals)
                    pending += [(part, tries // len(parts) + 1) for part in parts]
    return [each.analyse() for each in judged if is_expected(each.outcome.cell)]


def _divided(members: list[Bench], refusals: Refusals) -> list[list[Bench]]:
    """A pack that fails late has cost all its compile, so packs shrink while many do."""
    most = round(min(max(refusals.members_per_late_failure, _FEW_MEMBERS), MAX_MEMBERS))
    size, count = len(members), math.ceil(len(members) / most)
    return [members[size * i // count : size * (i + 1) // count] for i in range(count)]


def _evaluate(pack: list[Bench], attempt: Attempt) -> list[Evaluation]:
    started, column = time.monotonic(), pack[0].column
    digest = digest_of(member.subject.compile_input.digest for member in pack)
    program = CompileInput(lambda: merge([member.subject.exported for member in pack]), digest)
    program.module = lambda: SideBySide(
        [member.subject.module_as_written() for member in pack],
        [len(member.subject.arguments.positions) for member in pack],
    )
    try:
        with column.compiled(program, attempt, column.description.recipes[:1]) as build:
            rounds = pack[0].execute(build, _rounds(pack), attempt)
            judged = _judge(pack, build, rounds)
    finally:
        program.discard()
    cells = [each.outcome.cell for each in judged]
    hit = [e.bench for e in judged if any(map(_is_overwritten, e.outcome.cell.vectors))]
    if hit:
        # Another member may have written to it, so no result stands. The owner is the likeliest.
        inputs = [f"{member_prefix(pack.index(member))}input" for member in hit]
        raise Failure("mismatch", "an input of the pack was overwritten.", nodes=inputs)
    for cell in cells:
        cell.seconds = (time.monotonic() - started) / len(pack)
    return judged


def _is_overwritten(vector: VectorResult) -> bool:
    return vector.kind == "overwritten-input"


def _rounds(pack: list[Bench]) -> list[list[Call]]:
    """Round n holds each member's nth vector, or its first when it has no more."""
    vectors = [member.subject.vectors for member in pack]
    return [
        [tuple(value for own in vectors for value in own[n if n < len(own) else 0].calls[0])]
        for n in range(max(map(len, vectors)))
    ]


def _judge(pack: list[Bench], build: Build, rounds: list[Response]) -> list[Evaluation]:
    counts = [len(member.subject.exported.graph_signature.output_specs) for member in pack]
    for response in rounds:
        if response.failure:
            raise response.failure
        if len(response.outputs[0]) != sum(counts):
            raise Failure("mismatch", "the pack has another number of outputs.")
    notes, lowered = read_facts(build.folder)
    judged, inputs, outputs = [], range(0), range(0)
    for member, count in zip(pack, counts, strict=True):
        inputs = range(inputs.stop, inputs.stop + len(member.subject.arguments.positions))
        outputs = range(outputs.stop, outputs.stop + count)
        own = [op for op in lowered if any(index in outputs for index in op.outputs)]
        if _is_delegating(lowered) and not _is_delegating(own):
            continue  # Only a compile alone can tell whether this cell is a fallback.
        judged.append(evaluation := Evaluation(member))
        cell = evaluation.outcome.cell
        cell.packed, cell.recipe, cell.cached = True, build.recipe, build.cached
        cell.notes += [f"of the whole pack: {note}" for note in notes]
        for vector, response in zip(member.subject.vectors, rounds, strict=False):
            evaluation.add(vector, _share(response, inputs, outputs), build)
        evaluation.finish(own)
    return judged


def _is_delegating(operators: Sequence[LoweredOp]) -> bool:
    return any(op.delegated is not None for op in operators)


def _share(response: Response, inputs: range, outputs: range) -> Response:
    overwrites = [
        each._replace(input=each.input - inputs.start)
        for each in response.overwrites
        if each.input in inputs
    ]
    return Response([response.outputs[0][outputs.start : outputs.stop]], overwrites=overwrites)


def _smaller(pack: list[Bench], failure: Failure, log: str) -> list[list[Bench]]:
    """The pack without the members that the toolchain blames, or else its halves."""
    # A refusal lists its nodes. An error stops at the first, and its other dtypes would be next.
    named = _by_node(
        pack, " ".join(failure.nodes) or failure.message, with_kin=failure.status != "unsupported"
    )
    named = named or _by_operator(pack, failure.message.partition("\n")[0])
    for index in named:
        _blamed_by(pack[index]).add(pack[index].column.description.toolchain)
    # Further down, operators are also named in dumps of the whole graph.
    hints = [
        _by_operator(pack, failure.message),
        _by_node(pack, log, True),
        _by_operator(pack, log),
    ]
    for blamed in (named, *(hint for hint in hints if len(hint) <= len(pack) / 2)):
        if blamed:
            return [[member for index, member in enumerate(pack) if index not in blamed]]
    half = len(pack) // 2
    return [pack[:half], pack[half:]] if half >= _MIN_HALF else []


def _blamed_by(member: Bench) -> set[str]:
    """The toolchains in whose packs the case was at fault. Their other runners leave it out."""
    return member.subject.keep("blamed by", set)


def _by_node(pack: list[Bench], text: str, with_kin: bool) -> set[int]:
    named = set(map(int, _MEMBER_NODE.findall(text))) & set(range(len(pack)))
    cases = {pack[index].subject.job.case for index in named if with_kin}
    return named | {i for i, member in enumerate(pack) if member.subject.job.case in cases}


def _by_operator(pack: list[Bench], text: str) -> set[int]:
    named = operators_named(text)
    return {
        index
        for index, member in enumerate(pack)
        if named & set(map(base_name, member.subject.ops))
    }
