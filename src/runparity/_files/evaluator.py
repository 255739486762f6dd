"""The verdicts on a user's own file."""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from runparity._api.artifacts import Misfit
from runparity._api.parts import FilePart, SamplePart
from runparity._api.records import VectorResult
from runparity._base.torch_internals import is_traceable_wrapper_subclass
from runparity._cases.flatten import FlatVector
from runparity._cases.instances import weights_of
from runparity._engine.analysis import Bench
from runparity._engine.blame import Invalid
from runparity._engine.evaluator import Evaluator
from runparity._engine.outcome import Addition
from runparity._engine.subject import Subject
from runparity._files.connection import input_ports, wiring_for
from runparity._files.excuses import excuse_runtime
from runparity._judge.boxes import is_list_of_boxes
from runparity._judge.expected import Expected, References
from runparity._workers.executor import Response
from runparity._workers.specs import Found


def evaluator_for(bench: Bench) -> Evaluator:
    found = bench.column.description.artifact
    return FileEvaluator(bench, found) if found else Evaluator(bench)


def is_lossy(found: Found, subject: Subject) -> bool:
    """Whether the file is quantised and the model is not, so that they cannot be equal."""
    is_quantised = any("quantize" in operator for operator in subject.ops) or any(
        map(is_traceable_wrapper_subclass, weights_of(subject.case.module))
    )
    return bool(found.quantised) and not is_quantised


class FileEvaluator(Evaluator):
    def __init__(self, bench: Bench, found: Found) -> None:
        super().__init__(bench)
        self._found, self._is_lossy = found, is_lossy(found, self.subject)
        self._parts: dict[str, SamplePart] = {}
        self._has_padding = False

    def prepare(self) -> None:
        found, files = self._found, self.subject.case.provenance.files
        if files and found.address not in files:
            raise Invalid("skipped", "the file is for another part of the model")
        try:
            self.bench.wiring = self._wiring = wiring_for(found, self.subject)
        except Misfit as misfit:
            raise Invalid("invalid", f"{found.name}: {misfit}", "load") from None
        if not self._is_lossy:
            super().prepare()

    def wants(self, vector: FlatVector) -> bool:
        """`check` makes vectors for the sizes of each of its files."""
        return not self.subject.case.provenance.is_eager or self._wiring.takes(vector.shapes)

    def verdict(self, vector: FlatVector, response: Response) -> tuple[VectorResult, References]:
        if self._is_lossy:
            eager = self.subject.keep_for(vector, "eager", lambda: self.subject.run_eager(vector))
            expected = [list(map(Expected, call)) for call in eager]
        else:
            expected = self.subject.expected(vector, self.bench.declared)
        if vector.counted is not None and not vector.counted.all():
            self._has_padding = True
            response.outputs = _without_padding(response.outputs, expected, vector.counted)
        if self._is_lossy:
            result = self._lossy(vector, response.outputs, expected)
            result = self.completed(result, vector, response, expected)
        else:
            result, expected = super().verdict(vector, response)
        inputs, hardware = input_ports(self.subject, vector), self.bench.column.environment.hardware
        excuse_runtime(result, self._found, inputs, self._wiring.outputs, hardware)
        shapes = ", ".join(dict.fromkeys(map(str, vector.shapes)))
        self._parts[vector.name] = SamplePart(shapes=shapes, is_further=vector.is_further)
        return result, expected

    def check_export(self, vector: FlatVector) -> None:
        """The file was made from no export of ours."""

    def finish(self) -> Addition:
        part = FilePart(
            fit=list(self._wiring.sentences()),
            caveats=self._found.notes,
            quantised=self._found.quantised if self._is_lossy else "",
        )
        return Addition(cell=part, vectors=self._parts, notes=list(self._notes()))

    def _notes(self) -> Iterator[str]:
        found = self._found
        if self._has_padding:
            yield "what it gives for padding is not compared"
        is_named = bool((artifact := self.bench.column.spec.artifact) and artifact.method)
        if (others := [name for name in found.methods if name != found.method]) and not is_named:
            yield f"only {found.method} was run. For another, give {found.name}:{others[0]}"

    def _lossy(
        self, vector: FlatVector, outputs: Sequence[Sequence[Tensor]], expected: References
    ) -> VectorResult:
        """No difference in value is a fault here. The gates and the layers tell."""
        result = self.bench.judge(vector, expected, outputs)
        pairs = [
            (reference.eager, answer)
            for call in zip(expected, outputs, strict=False)
            for reference, answer in zip(*call, strict=False)
        ]
        if result.kind == "structure":
            if not (pairs and all(map(is_list_of_boxes, zip(*pairs, strict=True)))):
                return result
        elif any((own.isfinite() & ~other.isfinite()).any() for own, other in pairs):
            return result
        figures = result.model_dump(include={"elements", "calls", "max_abs_error", "snr_db"})
        is_open = result.status != "pass" and not self.subject.case.requirements
        reason = (
            f"it has {self._found.quantised}, so it cannot equal the float model, and no gate "
            "says how near is near enough"
        )
        return VectorResult(
            name=vector.name,
            category=vector.category,
            status="inconclusive" if is_open else "pass",
            stage="compare",
            message=reason if is_open else "",
            **figures,
        )


def _without_padding(
    outputs: list[list[Tensor]], expected: References, counted: Tensor
) -> list[list[Tensor]]:
    """Nobody reads those places, so they get PyTorch's values."""

    def filled(answer: Tensor, own: Tensor) -> Tensor:
        is_alike = (answer.shape, answer.dtype) == (own.shape, own.dtype)
        if not (is_alike and own.shape[: counted.dim()] == counted.shape):
            return answer
        # With two axes, the second may as well hold classes or features.
        if own.dim() == counted.dim() == 2:
            return answer
        kept = counted.reshape(*counted.shape, *[1] * (own.dim() - counted.dim()))
        return torch.where(kept, answer, own)

    return [
        [filled(answer, each.eager) for answer, each in zip(call, own, strict=True)]
        if len(call) == len(own)
        else call
        for call, own in zip(outputs, expected, strict=False)
    ]
