"""Runs variants through the engine. They execute in this process, which saves hours."""

import contextlib
import functools
import tempfile
from collections.abc import Hashable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from runparity import Cell
from runparity._engine.engine import Engine
from runparity._engine.job import Job
from runparity._engine.settings import EngineSettings
from runparity._workers.column import Build, Column, Response
from runparity._workers.specs import RunnerSpec

from .alone import fails_alone
from .models import Model, deployed
from .variant import Variant

_SPEC = RunnerSpec(name="variant", selector="variant", target="runparity.runners.pytorch:Eager")


class Trial(NamedTuple):
    """`default` is the cell without --layers, and `layers` that with it."""

    label: str
    variant: type[Variant]
    default: Cell
    layers: Cell
    changes_nothing: bool
    # Whether the fault passes even as a single operator.
    is_too_small: bool

    @property
    def is_right(self) -> bool:
        if self.variant.is_honest:
            return self.default.status == self.layers.status == "pass"
        is_excused = self.changes_nothing or self.is_too_small
        statuses = {self.default.status, self.layers.status}
        return statuses <= {"pass", "mismatch"} and (self.layers.failed or is_excused)


class _Here(Column):
    variant: type[Variant]
    only: Hashable | None

    @contextlib.contextmanager
    def compiled(self, parcel, attempt, recipes=()):
        with tempfile.TemporaryDirectory() as folder:
            yield Build(Path(folder), "", False, parcel)

    def execute(self, artifact, vectors, attempt):
        instances = (self.variant(artifact.compile_input.make(), self.only) for _ in vectors)
        return [
            Response([instance(*call) for call in calls])
            for instance, calls in zip(instances, vectors, strict=True)
        ]


class _Engine(Engine):
    @functools.cached_property
    def here(self) -> _Here:
        return _Here(_SPEC, self._pool, None, self.settings)

    def column(self, spec):
        return self.here


def trials(model: Model, form: str, variants: Sequence[type[Variant]]) -> Iterator[Trial]:
    job = Job("deep", model.name, form, functools.partial(deployed, model, form))
    with _Engine(EngineSettings(cache_size=0, cell_timeout=3600)) as engine:
        subject = engine.subject(job)
        for variant in variants:
            engine.here.variant = variant
            places: dict[str, Hashable | None] = {"": None}
            if not variant.is_honest:
                scout = variant(subject.exported, only="nowhere")
                scout(*subject.vectors[0].calls[0])
                layers = list(scout.layers)
                places = {", in all layers": None} if layers else {}
                places |= {", in one layer": layers[len(layers) // 2]} if layers[1:] else {}
            for where, engine.here.only in places.items():
                engine.settings.layers = False
                outcome = engine.evaluate(job, _SPEC)
                cell = outcome.cell
                if not cell.layers:
                    engine.settings.layers = True
                    cell = engine.evaluate(job, _SPEC).cell
                is_same = all(layer.own.runtime_db == float("inf") for layer in cell.layers)
                is_same &= all(vector.max_abs_error == 0 for vector in cell.vectors)
                label = f"{model.name} {form}: {variant.name}{where}"
                is_missed = cell.status == "pass" and not (variant.is_honest or is_same)
                is_too_small = is_missed and not fails_alone(
                    variant, engine.here.only, subject, engine.rules(subject, _SPEC)
                )
                yield Trial(label, variant, outcome.cell, cell, is_same, is_too_small)
