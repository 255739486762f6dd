from pathlib import Path

import pytest

from harness import job_of
from runparity._check.cases import case_of, definition_of, load_model
from runparity._check.dry_run import try_model
from runparity._check.request import Request
from runparity._check.source import parse_source
from runparity._engine.subject import Subject


@pytest.fixture(scope="session")
def models():
    return Path(__file__).with_name("data") / "own_models.py"


@pytest.fixture(scope="session")
def subject_of():
    """The model as the engine holds it: built, run in PyTorch and exported."""

    def make(model, *inputs, dtype="native", **options):
        request = Request(parse_source(str(model)), inputs, **options)

        def build(dtype=None):
            return case_of(load_model(request, dtype), request)

        return Subject(job_of(build, "model", dtype), 300)

    return make


@pytest.fixture(scope="session")
def dry_run():
    """What the user is told before any runner starts."""

    def run(model, dtype):
        request, loaded = Request(parse_source(str(model))), []
        definition = definition_of(request, [dtype], loaded.append)
        job = job_of(definition.function, "model", dtype)
        return try_model(request, "", job, lambda job: Subject(job, 300), loaded)

    return run
