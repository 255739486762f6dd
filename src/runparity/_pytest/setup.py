"""Puts the plug-in's parts together for one process."""

from __future__ import annotations

import functools
import math
import time
from typing import Any

import pytest

from runparity._base.errors import UsageError
from runparity._pytest import recorder
from runparity._pytest.collection import Collection
from runparity._pytest.evaluation import Evaluation
from runparity._pytest.resume import void_stale_cells
from runparity._pytest.settings import Settings, read_options, resumed_options, settle
from runparity._runs.output import Output
from runparity._workers.pool import Pool

_SETTINGS = "runparity_settings"
_SECONDS_LEFT = "runparity_seconds_left"


def set_up(config: pytest.Config) -> None:
    pool = Pool()
    config.add_cleanup(pool.close)
    if received := getattr(config, "workerinput", None):
        settings = Settings.model_validate_json(received[_SETTINGS])
        config.option.keyword = received["runparity_keyword"]
        stop_at = time.monotonic() + received[_SECONDS_LEFT]
        _add_workers_parts(config, lambda: settings, bool(settings.options.suite), pool, stop_at)
    else:
        config.pluginmanager.register(_Controller(config, pool))


class _Controller:
    """Settles nothing until it must: most sessions that load the plug-in hold no cells."""

    def __init__(self, config: pytest.Config, pool: Pool) -> None:
        self._config, self._pool = config, pool
        self._options = read_options(config)
        gateways = config.getoption("tx", None) or []
        self._is_remote = any(spec.rpartition("*")[2] != "popen" for spec in gateways)
        self._stop_at = time.monotonic() + (self._options.time_budget or math.inf)
        self._output = Output(self._options)
        if earlier := self._output.earlier:
            has_paths = config.args_source is pytest.Config.ArgsSource.ARGS
            self._options = resumed_options(self._options, earlier, has_paths)
            config.option.keyword = config.option.keyword or earlier.selection.get("keyword", "")
        self.settings = functools.cache(self._settle)
        if self._options.given():
            self.settings()
        self._recorder = recorder.Recorder(config, self.settings, self._output)
        config.pluginmanager.register(self._recorder, recorder.NAME)

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self) -> None:
        if session := self._config.pluginmanager.get_plugin("dsession"):
            from runparity._pytest.scheduling import survive_lost_hosts

            survive_lost_hosts(session, self._recorder.notes.append)
            return
        has_suite = bool(self._options.suite)
        parts = _add_workers_parts(
            self._config, self.settings, has_suite, self._pool, self._stop_at
        )
        self._recorder.findings = lambda: parts.findings

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput[_SETTINGS] = self.settings().model_dump_json()
        node.workerinput[_SECONDS_LEFT] = self._stop_at - time.monotonic()
        node.workerinput["runparity_keyword"] = self._config.option.keyword

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_make_scheduler(self, config: pytest.Config, log: Any) -> Any:
        from runparity._pytest.scheduling import BatchScheduling

        if config.getoption("dist") != "load":
            return None
        return BatchScheduling(config, log, self.settings(), self._is_remote)

    def _settle(self) -> Settings:
        try:
            settings = settle(self._options, self._pool, self._is_remote)
            if earlier := self._output.earlier:
                void_stale_cells(earlier, settings, self._pool, self._is_remote)
            return settings
        except UsageError as error:
            raise pytest.UsageError(str(error)) from None


def _add_workers_parts(
    config: pytest.Config, settings: Any, has_suite_option: bool, pool: Pool, stop_at: float
) -> Evaluation:
    collection = Collection(settings, has_suite_option)
    evaluation = Evaluation(settings, collection, pool, stop_at)
    if has_suite_option and not config.getoption("collectonly") and settings().runners:
        evaluation.warm_up()
    config.pluginmanager.register(collection)
    config.pluginmanager.register(evaluation)
    return evaluation
