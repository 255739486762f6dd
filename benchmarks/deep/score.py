"""Has the engine judge each variant of a model, with and without --layers."""

import functools
import tempfile
from collections.abc import Hashable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from runparity import Cell
from runparity._engine.engine import Engine
from runparity._engine.job import Job
from runparity._engine.settings import EngineSettings
from runparity._engine.subject import Subject
from runparity._jobs import oracle_for
from runparity._models.layers import Layers
from runparity._workers.specs import RunnerSpec

from . import runner
from .alone import fails_alone
from .models import Model, deployed
from .variant import Variant


class VariantResult(NamedTuple):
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


def trials(model: Model, form: str, variants: Sequence[type[Variant]]) -> Iterator[VariantResult]:
    job, with_layers = _job(model, form, layers=False), _job(model, form, layers=True)
    with (
        tempfile.TemporaryDirectory() as store,
        Engine(EngineSettings(cell_timeout=3600)) as engine,
    ):
        target = f"{runner.__file__}:Varied"
        spec = RunnerSpec(
            name="variant", selector="variant", target=target, options={"store": store}
        )
        engine.warm_up([spec])
        subject = engine.subject(job)
        for variant in variants:
            for where, only in _places(variant, subject).items():
                runner.choose(Path(store), variant, only)
                default = engine.evaluate(job, spec).cell
                cell = default if default.layers else engine.evaluate(with_layers, spec).cell
                is_same = bool(cell.vectors) and all(v.max_abs_error == 0 for v in cell.vectors)
                is_same &= all(layer.own.runtime_db == float("inf") for layer in cell.layers)
                label = f"{model.name} {form}: {variant.name}{where}"
                is_missed = cell.status == "pass" and not (variant.is_honest or is_same)
                is_too_small = is_missed and not fails_alone(
                    variant, only, subject, engine.rules(subject, spec)
                )
                yield VariantResult(label, variant, default, cell, is_same, is_too_small)


def _job(model: Model, form: str, *, layers: bool) -> Job:
    build = functools.partial(deployed, model, form)
    analysis = functools.partial(Layers, is_asked=layers, places_failures=True)
    return Job("deep", model.name, form, build, oracle=oracle_for, analyses=[analysis])


def _places(variant: type[Variant], subject: Subject) -> dict[str, Hashable | None]:
    """Where a fault is planted, by the end of its label."""
    if variant.is_honest:
        return {"": None}
    scout = variant(subject.exported, only="nowhere")
    scout(*subject.vectors[0].calls[0])
    layers = list(scout.layers)
    places: dict[str, Hashable | None] = {", in all layers": None} if layers else {}
    return places | ({", in one layer": layers[len(layers) // 2]} if layers[1:] else {})
