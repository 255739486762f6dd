import pytest

from runparity._base.imports import import_export
from runparity._engine.engine import Engine
from runparity._engine.settings import EngineSettings
from runparity._workers.pool import Pool


@pytest.fixture(scope="session", autouse=True)
def _private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RUNPARITY_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session", autouse=True)
def _one_thread():
    """As in the engine. More would spin on the core of the other pytest worker."""
    import_export()


class _SharedPool(Pool):
    def close(self):
        """Engines come and go, and torch is imported once for them all."""


@pytest.fixture(scope="session")
def shared_pool():
    pool = _SharedPool()
    yield pool
    Pool.close(pool)


@pytest.fixture
def make_engine(shared_pool):
    engines = []

    def make(**settings):
        engines.append(Engine(EngineSettings(**settings), shared_pool))
        return engines[-1]

    yield make
    for engine in engines:
        engine.close()
