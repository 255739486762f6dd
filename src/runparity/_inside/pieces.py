"""A few operators of a file, with values on which they show a fault."""

import io
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from runparity._api.taps import Excerpt
from runparity._engine.analysis import Bench
from runparity._inside.examination import Row
from runparity._inside.file_tensors import FileTensor, distance
from runparity._inside.layouts import layouts_of, squeezed
from runparity._inside.looking import Look
from runparity._inside.tape import Step, run

# A file's weight is the model's if they differ by no more than bfloat16's rounding.
_SAME_WEIGHT = 2.0**-8


@dataclass
class Piece:
    """Without `expected`, its result is held against the format's own reference.

    It shows the fault if its error is over `limit`, as a share of the right result's size.
    """

    excerpt: Excerpt
    result: FileTensor
    limit: float
    expected: Tensor | None = None
    is_drawn: bool = False

    def data(self) -> bytes:
        """As NumPy's archive."""
        grid, arrays = self.result.grid, {**self.excerpt.inputs, **self.excerpt.weights}
        arrays["scale"] = torch.as_tensor(grid.scale if grid else 1.0)
        arrays["zero_point"] = torch.as_tensor(grid.zero_point if grid else 0.0)
        arrays |= {} if self.expected is None else {"expected": self.expected}
        named: dict[str, Any] = {name: tensor.numpy() for name, tensor in arrays.items()}
        np.savez_compressed(archive := io.BytesIO(), **named)
        return archive.getvalue()

    def drawn(self) -> "Piece":
        generator = torch.Generator().manual_seed(0)
        inputs, weights = (
            {name: _like(tensor, generator) for name, tensor in side.items()}
            for side in (self.excerpt.inputs, self.excerpt.weights)
        )
        excerpt = self.excerpt._replace(inputs=inputs, weights=weights)
        return replace(self, excerpt=excerpt, expected=None, is_drawn=True)


def cut_out(
    bench: Bench, look: Look, known: Sequence[FileTensor], result: FileTensor, limit: float
) -> Piece:
    """Raises Failure."""
    inputs, names = bench.wiring.inputs_for(look.vector.tensors), [each.name for each in known]
    told, tensors = bench.column.executor.inside(
        "excerpt", look.build, inputs, bench.new_attempt(), known=names, result=result.name
    )
    given = iter(tensors)
    sides = ({name: next(given) for name in told[side]} for side in ("inputs", "weights"))
    return Piece(Excerpt(told["code"], told["operators"], *sides), result, limit)


def against_pytorch(piece: Piece, row: Row) -> Piece:
    assert row.match
    assert row.stretch
    own, held = row.stretch().own, row.match.range
    expected = row.match.layout.as_in_file(held.clipped(own) if held else own, piece.result.shape)
    return replace(piece, expected=expected)


def drawn_on_both_sides(piece: Piece, row: Row) -> Piece | None:
    """Only if each of its values is one of the model's, so that the fault lies in what it does."""
    assert row.match
    assert row.stretch
    stretch, drawn = row.stretch(), piece.drawn()
    real, fresh = ({**p.excerpt.inputs, **p.excerpt.weights} for p in (piece, drawn))
    used: set[str] = set()

    def redrawn(own: Any) -> Any:
        if not (isinstance(own, Tensor) and own.is_floating_point() and own.numel() > 1):
            return own
        name, value = next(_counterparts(own, real, fresh), ("", None))
        used.add(name)
        return own if value is None else value

    def compute(step: Step, operands: list[Any]) -> Tensor:
        pairs = zip(operands, step.arguments, strict=True)
        return step([redrawn(value) if isinstance(a, Tensor) else value for value, a in pairs])

    given = {index: redrawn(value) for index, value in stretch.given.items()}
    own = run(stretch.steps, given, compute)[stretch.last.index]
    # A value of the model's that the file lacks would give itself away in the expected result.
    if used != real.keys() or piece.result.grid:
        return None
    return replace(drawn, expected=row.match.layout.as_in_file(own, piece.result.shape))


def _counterparts(
    own: Tensor, real: Mapping[str, Tensor], fresh: Mapping[str, Tensor]
) -> Iterator[tuple[str, Tensor]]:
    for name, theirs in real.items():
        is_alike = theirs.numel() == own.numel() and theirs.is_floating_point()
        for layout in layouts_of(squeezed(own.shape), squeezed(theirs.shape)) if is_alike else ():
            if distance(own, layout.arranged(theirs.float(), own.shape)) <= _SAME_WEIGHT:
                yield name, layout.arranged(fresh[name].float(), own.shape)


def _like(tensor: Tensor, generator: torch.Generator) -> Tensor:
    """It keeps only the range, and the mean and the deviation to one digit."""
    values = tensor.double().nan_to_num(0.0)
    if not values.numel():
        return tensor
    mean, deviation = (float(f"{each:.1g}") for each in (values.mean(), values.std(correction=0)))
    drawn = torch.randn(tensor.shape, generator=generator, dtype=torch.float64) * deviation + mean
    drawn = drawn.clamp(values.min(), values.max())
    return (drawn if tensor.is_floating_point() else drawn.round()).to(tensor.dtype)
