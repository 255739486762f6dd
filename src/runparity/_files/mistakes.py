"""The usual mistakes in making a file. One is named only if PyTorch, making it, answers alike."""

import dataclasses
import functools
import math
from collections.abc import Callable, Iterator, Sequence

import torch
from torch import Tensor

from runparity._api.parts import HypothesisPart
from runparity._api.records import VectorResult
from runparity._api.vocabulary import WRONG_VALUES
from runparity._cases.export import inference
from runparity._cases.flatten import FlatVector
from runparity._cases.instances import fresh_copy
from runparity._engine.analysis import Analysis, Answer, Bench
from runparity._engine.outcome import Addition, Outcome
from runparity._files.evaluator import is_lossy
from runparity._workers.compiler import Build

# A mistake explains an answer if it leaves at most this share of the error: 94% of its energy.
_UNEXPLAINED = 0.25
_IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_ENDINGS: dict[str, Callable[[Tensor], Tensor]] = {
    "a softmax": lambda x: x.softmax(1 if x.dim() > 3 else -1),
    "a log-softmax": lambda x: x.log_softmax(1 if x.dim() > 3 else -1),
    "a sigmoid": torch.sigmoid,
    "a scaling to length one": lambda x: torch.nn.functional.normalize(x, dim=-1),
}
_NORMS = (torch.nn.BatchNorm1d, torch.nn.BatchNorm2d, torch.nn.BatchNorm3d)

# A mistake in words, and how to get PyTorch's outputs and the file's as they then compare.
_Trial = tuple[str, Callable[[], tuple[Sequence[Tensor], Sequence[Tensor]]]]


class Mistakes(Analysis):
    """For the first wrong sample. A quantised file's are all in doubt, so its first is tried."""

    def __init__(self, bench: Bench) -> None:
        super().__init__(bench)
        self._found = bench.column.description.artifact
        self._is_lossy = bool(self._found and is_lossy(self._found, self.subject))
        # Whether a vector of the example's shapes has been tried, and one of other shapes.
        self._tried: set[bool] = set()
        self._named: dict[str, str] = {}
        self._notes: list[str] = []

    def see(self, answer: Answer, build: Build) -> None:
        is_other_size = answer.vector.shapes != self.subject.example.shapes
        is_doubted = self._is_lossy or answer.verdict.kind in WRONG_VALUES
        if not (self._found and is_doubted and answer.has_values):
            return
        # Each further size may be the one that was baked in.
        is_new = is_other_size not in self._tried
        if len(answer.vector.calls) > 1 or self._named or not (is_new or answer.vector.is_further):
            return
        trials = [*self._baked(answer)] if is_other_size else []
        if not self._tried:
            trials += self._trials(answer)
        if mistake := self._best(trials, answer):
            self._named[answer.vector.name] = mistake
        elif self._found.optimisations and not (self._is_lossy or self._tried):
            self._notes.append(self._unoptimised(answer.vector, build, self._found.optimisations))
        self._tried.add(is_other_size)

    def conclude(self, outcome: Outcome) -> Addition | None:
        if not self._found:
            return None
        vectors = outcome.cell.vectors
        rulings = {
            v.name: _failed(v, self._named[v.name]) for v in vectors if v.name in self._named
        }
        parts = {name: HypothesisPart(hypothesis=text) for name, text in self._named.items()}
        notes = [*self._notes, *_by_size(vectors)]
        return Addition(vectors=parts, notes=notes, rulings=rulings)

    def _best(self, trials: Sequence[_Trial], answer: Answer) -> str:
        error = _distance(answer.eager[0], answer.response.outputs[0])
        most = _UNEXPLAINED * error
        if not self._is_lossy:
            # What is left must be rounding, which spoils less than half of the digits.
            dtypes = [t.dtype for t in answer.eager[0] if t.is_floating_point()]
            dtypes.append(getattr(torch, self.bench.declared.compute_dtype or "float32"))
            most = min(most, math.sqrt(max(torch.finfo(dtype).eps for dtype in dtypes)))
        with self.subject.blaming("reference", "PyTorch fails"), inference():
            misses = {words: _miss(trial) for words, trial in trials}
        best = min(misses, key=misses.__getitem__, default="")
        return best if best and misses[best] < most else ""

    def _trials(self, answer: Answer) -> Iterator[_Trial]:
        call, own, other = answer.vector.tensors, answer.eager[0], answer.response.outputs[0]

        def on(index: int, change: Callable[[Tensor], Tensor]) -> tuple[list[Tensor], list[Tensor]]:
            inputs = [change(t) if n == index else t.clone() for n, t in enumerate(call)]
            return list(self.subject.make_module()(*inputs)), other

        def ending(end: Callable[[Tensor], Tensor], side: int) -> tuple[list[Tensor], list[Tensor]]:
            sides = [list(own), list(other)]
            sides[side][0] = end(sides[side][0].float())
            return sides[0], sides[1]

        for index, tensor in enumerate(call):
            for words, change in _input_changes(tensor):
                yield f"the file {words}", functools.partial(on, index, change)
        for name, end in _ENDINGS.items() if own[0].is_floating_point() else ():
            yield (
                f"the file ends in {name}, and the model does not",
                functools.partial(ending, end, 0),
            )
            # Scaling to length one, or a squashing, also hides a real difference.
            if not self._is_lossy:
                words = f"the model ends in {name}, and the file does not"
                yield words, functools.partial(ending, end, 1)
        if len(own) == 2:
            yield "the file gives its outputs in the other order", lambda: (own[::-1], other)
        if len(call) == 2 and call[0].shape == call[1].shape and call[0].dtype == call[1].dtype:
            swapped = [tensor.clone() for tensor in call[::-1]]
            words = "the file takes its inputs in the other order"
            yield words, lambda: (self.subject.make_module()(*swapped), other)
        if any(isinstance(part, _NORMS) for part in self.subject.make_module().modules()):
            words = "the file was exported in training mode: batch norm uses the batch's statistics"
            yield words, lambda: (_in_training(self.subject.make_module(), call), other)

    def _baked(self, answer: Answer) -> Iterator[_Trial]:
        """The export has the example's sizes in it, as a careless trace has."""
        if not self.subject.is_outline and self.subject.case.dynamic_shapes is None:
            shapes = ", ".join(dict.fromkeys(map(str, self.subject.example.shapes)))
            graph, other = self.subject.graph_function(), answer.response.outputs[0]
            words = f"a size of {shapes} was baked into the file"
            yield words, lambda: (graph(*(t.clone() for t in answer.vector.tensors)), other)

    def _unoptimised(self, vector: FlatVector, build: Build, optimisations: list[str]) -> str:
        plain = dataclasses.replace(build.program, without=optimisations)
        with self.bench.column.compiled(plain, self.bench.new_attempt()) as other:
            (response,) = self.bench.execute(other, [vector.calls])
        is_right = (
            response.outputs and self.bench.verdict(vector, response.outputs)[0].status == "pass"
        )
        off = f"with the runtime's {' and '.join(optimisations)} off"
        return (
            f"it is right {off}, so one of those is at fault"
            if is_right
            else f"it is wrong {off} too"
        )


def _input_changes(tensor: Tensor) -> Iterator[tuple[str, Callable[[Tensor], Tensor]]]:
    if not (tensor.is_floating_point() and tensor.dim() == 4):
        return
    yield "takes values from 0 to 255, and divides them by 255 itself", lambda x: x / 255
    yield "multiplies its input by 255", lambda x: x * 255
    yield "brings its input from 0..1 to -1..1 itself", lambda x: x * 2 - 1
    yield "swaps height and width", lambda x: x.transpose(2, 3).contiguous()
    yield (
        "reads its input as channels last",
        lambda x: x.reshape(len(x), *x.shape[2:], x.shape[1]).movedim(-1, 1).contiguous(),
    )
    if tensor.shape[1] == 3:
        mean, deviation = (tensor.new_tensor(each).reshape(3, 1, 1) for each in _IMAGENET)
        yield "has red and blue swapped", lambda x: x.flip(1)
        yield "has red and blue swapped, and divides by 255 itself", lambda x: x.flip(1) / 255
        yield "normalises its input itself, as for ImageNet", lambda x: (x - mean) / deviation
        yield (
            "takes values from 0 to 255, and normalises them itself, as for ImageNet",
            lambda x: (x / 255 - mean) / deviation,
        )
        yield "lacks the model's normalisation for ImageNet", lambda x: x * deviation + mean


def _in_training(module: torch.nn.Module, call: Sequence[Tensor]) -> Sequence[Tensor]:
    """Not dropout, whose draws nobody could repeat."""
    module = fresh_copy(module)
    for part in module.modules():
        part.training = isinstance(part, _NORMS)
    outputs: Sequence[Tensor] = module(*(tensor.clone() for tensor in call))
    return outputs


def _miss(trial: Callable[[], tuple[Sequence[Tensor], Sequence[Tensor]]]) -> float:
    try:
        sides = trial()
    except Exception:  # The user's model refuses changed inputs with errors of every type.
        return math.inf
    return _distance(*sides)


def _distance(own: Sequence[Tensor], other: Sequence[Tensor]) -> float:
    """Of the furthest output, as a share of the file's."""
    if [t.shape for t in own] != [t.shape for t in other]:
        return math.inf
    pairs = (
        (a.to(torch.complex128), b.to(torch.complex128)) for a, b in zip(own, other, strict=True)
    )
    shares = ((a - b).where(a != b, 0).norm() / b.nan_to_num(0, 0, 0).norm() for a, b in pairs)
    return max((float(share.nan_to_num(math.inf, math.inf)) for share in shares), default=0.0)


def _failed(vector: VectorResult, mistake: str) -> VectorResult:
    message = f"quantising does not explain its answer: {mistake}"
    return vector.model_copy(update={"status": "mismatch", "kind": "values", "message": message})


def _by_size(vectors: Sequence[VectorResult]) -> list[str]:
    wrong = dict.fromkeys(v.shapes for v in vectors if v.status in ("mismatch", "error"))
    right = dict.fromkeys(v.shapes for v in vectors if v.status == "pass")
    if not (wrong and right) or wrong.keys() & right.keys():
        return []
    return [f"it is right at {next(iter(right))} and fails at {next(iter(wrong))}, which it allows"]
