"""The work of `runparity fuzz`."""

import contextlib
import hashlib
import os
import re
import signal
import time
from collections.abc import Sequence

from runparity._api.records import Run, Shard
from runparity._base.errors import UsageError
from runparity._base.text import counted, show
from runparity._fuzz import folder
from runparity._fuzz.gateways import lead
from runparity._fuzz.hunt import Hunt, new_defects
from runparity._fuzz.messages import Briefing, Lineage
from runparity._fuzz.run_writer import RunWriter
from runparity._runs.journal import now
from runparity._runs.output import Output
from runparity._setup.config import load_config
from runparity._setup.options import RunOptions
from runparity._setup.runners import resolve_runners
from runparity._setup.settings import PER_CALL, engine_settings
from runparity._terminal.hunt import HuntDisplay, summarise_hunt
from runparity._workers.pool import Pool

# Generated graphs are small, and a hang must not eat the budget.
CELL_TIMEOUT = 30.0
NOTHING_NEW, NEW_DEFECT, NO_VERDICT = 0, 1, 3


def fuzz(options: RunOptions, seed: int, gateways: Sequence[str]) -> int:
    """Hunt, print what was found, and return the exit status."""
    assert options.time_budget is not None
    stop_at, output = time.monotonic() + options.time_budget, Output(options, can_resume=False)
    if options.out:
        folder.require_room(output.path)
    briefing, shard = brief(options, seed), options.shard_numbers()
    selection = {k: v for k, v in options.given().items() if k not in PER_CALL}
    run = Run(cells=[], started=now(), selection={**selection, "seed": seed})
    if shard:
        plan = briefing.lineage.model_dump_json() + " ".join(briefing.runners)
        digest = hashlib.sha256(plan.encode()).hexdigest()[:16]
        run.shard = Shard(index=shard[0], count=shard[1], plan=digest)
    display = HuntDisplay(seed, options.time_budget)
    writer = RunWriter(run, output, briefing, display.advance)
    hunt = Hunt(briefing, writer, lambda: time.monotonic() > stop_at, shard or (1, 1), display.tell)
    is_cut_short = True
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        lost = lead(gateways, briefing, hunt.course)
        run.notes += [f"gateway {name} was lost: is runparity installed there?" for name in lost]
        is_cut_short = len(lost) == len(gateways)
    except KeyboardInterrupt:
        run.notes.append("the hunt was interrupted")
    finally:
        dropped = hunt.dropped.most_common()
        run.notes += [f"{counted(n, 'graph')} {why}, and did not run" for why, n in dropped]
        writer.finish(is_cut_short=is_cut_short)
    show(summarise_hunt(run, new_defects(run), output.folder))
    if new_defects(run):
        return NEW_DEFECT
    judged = {cell.runner for cell in run.cells if cell.status in ("pass", "mismatch")}
    return NO_VERDICT if is_cut_short or judged != briefing.runners.keys() else NOTHING_NEW


def brief(options: RunOptions, seed: int) -> Briefing:
    config = load_config(options.config)
    with contextlib.closing(Pool()) as pool:
        runners = resolve_runners(options.runner, config, pool)
    if any(spec.artifact for spec in runners):
        raise UsageError("a compiled file holds one model. Name the runner without it.")
    # No graph comes twice, so its artifact would only push others out of the cache.
    own = {"cache_size": 0, "cell_timeout": options.cell_timeout or CELL_TIMEOUT}
    return Briefing(
        lineage=Lineage(seed=seed, sources=config.fuzz_from, hosts=options.suite),
        runners={spec.name: spec for spec in runners},
        engine=engine_settings(options, config).model_copy(update=own),
        catalogue=list(config.catalogue()),
        packs=not options.solo,
    )


def gateway_specs(workers: str | None, given: Sequence[str]) -> list[str]:
    """One for each hunter, from -n or from --tx."""
    count = (os.cpu_count() or 1) if workers == "auto" else int(workers or 1)
    parts = (re.fullmatch(r"(?:(\d+)\*)?(.*)", spec, re.DOTALL) for spec in given)
    specs = [part[2] for part in parts if part for _ in range(int(part[1] or 1))]
    return specs or ["popen"] * max(count, 1)
