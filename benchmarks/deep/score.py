"""Has the engine judge each variant and runtime on a model, with and without --layers."""

import functools
import sys
import tempfile
from collections.abc import Hashable, Iterator, Sequence
from contextlib import closing
from importlib.metadata import entry_points
from pathlib import Path

from runparity._engine.engine import Engine
from runparity._engine.job import Job
from runparity._engine.settings import EngineSettings
from runparity._jobs import oracle_for
from runparity._models.layers import Layers
from runparity._workers.specs import RunnerSpec

from . import runner
from .float64 import Yardstick
from .models import Model, deployed
from .places import places
from .trial import RUNTIMES, Trial
from .variant import Variant

_FORMS_FOR_RUNTIMES = ("float32", "float16")


def new_engine() -> Engine:
    return Engine(EngineSettings(cell_timeout=3600))


def trials(
    engine: Engine,
    model: Model,
    form: str,
    variants: Sequence[type[Variant]],
    runtimes: Sequence[str] = (),
) -> Iterator[Trial]:
    with closing(_Scorer(engine, model, form)) as scorer:
        yield from scorer.variants(variants)
        if form in _FORMS_FOR_RUNTIMES:
            yield from map(scorer.runtime, runtimes)


class _Scorer:
    """One job serves with and without --layers, so that PyTorch's side is worked out once."""

    def __init__(self, engine: Engine, model: Model, form: str) -> None:
        self._engine, self._model, self._prefix = engine, model, f"{model.name} {form}: "
        self._asks_for_layers = False
        build = functools.partial(deployed, model, form)
        self._job = Job("deep", model.name, form, build, oracle=oracle_for, analyses=[self._layers])
        self._store = tempfile.TemporaryDirectory()
        target, options = f"{runner.__file__}:Varied", {"store": self._store.name}
        self._spec = RunnerSpec(name="variant", selector="variant", target=target, options=options)

    def close(self) -> None:
        self._engine.column(self._spec).close()
        self._engine.release([self._job])
        self._store.cleanup()

    def variants(self, variants: Sequence[type[Variant]]) -> Iterator[Trial]:
        self._engine.warm_up([self._spec])
        subject = self._engine.subject(self._job)
        program, vectors = subject.exported, [vector.calls for vector in subject.vectors]
        yardstick = Yardstick(program, vectors, runner.HONEST)
        for variant in variants:
            if variant.is_honest:
                is_eager = yardstick.is_eager(variant)
                yield self._unchanged(variant) if is_eager else self._variant(variant)
                continue
            chosen = places(variant, program, vectors, is_large=self._model.is_pretrained)
            for where, only in chosen.items():
                trial = self._variant(variant, where, only)
                if trial.default == "mismatch":
                    yield trial
                elif excess := yardstick.excess(variant, only):
                    yield trial._replace(excess=excess)
                else:
                    yield self._unchanged(variant, where)

    def runtime(self, name: str) -> Trial:
        trial = Trial(self._prefix + name, RUNTIMES, is_honest=True)
        if any(vector.calls[1:] for vector in self._engine.subject(self._job).vectors):
            # Both lose writes to buffers, so their mismatch would be no false alarm.
            return trial._replace(default="unsupported", layers="unsupported")
        target = entry_points(group="runparity.runners")[name].value
        return self._judged(trial, RunnerSpec(name=name, selector=name, target=target))

    def _unchanged(self, variant: type[Variant], where: str = "") -> Trial:
        return Trial(self._prefix + variant.name + where, runner.AUTHOR[variant], variant.is_honest)

    def _variant(
        self, variant: type[Variant], where: str = "", only: Hashable | None = None
    ) -> Trial:
        runner.choose(Path(self._store.name), variant, only)
        return self._judged(self._unchanged(variant, where), self._spec)

    def _judged(self, trial: Trial, spec: RunnerSpec) -> Trial:
        self._asks_for_layers = False
        cell = default = self._engine.evaluate(self._job, spec).cell
        if not (default.failed or default.layers):
            self._asks_for_layers = True
            cell = self._engine.evaluate(self._job, spec).cell
        if trial.is_honest and cell.status != "pass":
            print(trial.label, cell.message[:400], sep="\t", file=sys.stderr)
        is_by_layers = "by-layers" in default.marks
        return trial._replace(default=default.status, layers=cell.status, is_by_layers=is_by_layers)

    def _layers(self, bench) -> Layers:
        """Where the whole fails they would only name a place, and hide that it had failed."""
        return Layers(bench, is_asked=self._asks_for_layers, places_failures=False)
