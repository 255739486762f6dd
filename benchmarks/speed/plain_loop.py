"""The yardstick: one warm process that exports, compiles, runs and compares cell by cell.

    python plain_loop.py RUNNER ROWS_FILE RESULTS_FILE

It has the same adapter and judge as a run, and no workers, packs, cache or kept tables. It does
not see overwritten inputs. After a crash it is started again, and goes on with the next row.
"""

import copy
import json
import signal
import sys
import tempfile
import time
from pathlib import Path

from runparity import STATUSES, Runner
from runparity._api.records import Declarations, VectorResult, worst_of
from runparity._base.imports import import_export, long_lived_objects
from runparity._cases.suites import Row, find_rows
from runparity._judge.policy import load_policy
from runparity._service.adapters import make_runner
from runparity._service.failures import classify
from runparity._setup.runners import registered_runners
from runparity._workers.attempt import Failure

_DEADLINE_SECONDS = 60
_POLICY = load_policy(None)


class _Overdue(BaseException):
    """Passes through the adapter, which ends a compiler that it is waiting for."""


def _interrupt(*_: object) -> None:
    raise _Overdue


def evaluate(row: Row, runner: Runner, folder: Path) -> str:
    from runparity._engine.subject import Subject
    from runparity._jobs import job_for
    from runparity._judge.compare import judge

    subject = Subject(job_for(row), _DEADLINE_SECONDS)
    refusals = []
    for recipe in runner.recipes or [""]:
        runner.recipe = recipe
        built = Path(tempfile.mkdtemp(dir=folder))
        try:
            runner.compile(copy.deepcopy(subject.exported), built)
            break
        except Exception as error:
            refusals.append(classify(error)["status"])
            if refusals[-1] == "crash":
                return "crash"
    else:
        return str(min(refusals, key=STATUSES.index))
    declared = Declarations(**{name: getattr(runner, name) for name in Declarations.model_fields})
    rules = _POLICY.rules(row.id, subject.ops, runner.name, subject.case.tolerance)
    results = []
    for vector in subject.vectors:
        try:
            instance = runner.load(built)
            outputs = [list(instance(*(t.clone() for t in call))) for call in vector.calls]
        except Exception as error:
            results.append(VectorResult(name=vector.name, status=classify(error)["status"]))
            continue
        expected = subject.expected(vector, declared)
        results.append(judge(vector.name, vector.category, expected, outputs, rules, declared))
    return worst_of(results).status


def main(name: str, rows_file: Path, results: Path) -> None:
    signal.signal(signal.SIGALRM, _interrupt)
    import_export()
    with long_lived_objects():
        runner = make_runner(registered_runners()[name], {})
        runner.preload_runtime()
        runner.preload()
    lines = results.read_text().splitlines() if results.exists() else []
    todo = set(rows_file.read_text().splitlines()) - {json.loads(line)["row"] for line in lines}
    rows = [row for row in find_rows(["ops"])[0] if row.id in todo]
    with results.open("a", buffering=1) as file:
        for row in rows:
            # Stands unless the process lives to correct it.
            print(json.dumps({"row": row.id, "status": "crash", "seconds": 0}), file=file)
            signal.alarm(_DEADLINE_SECONDS)
            started = time.monotonic()
            with tempfile.TemporaryDirectory() as folder:
                try:
                    status = evaluate(row, runner, Path(folder))
                except Failure as failure:
                    status = failure.status
                except _Overdue:
                    status = "timeout"
            spent = time.monotonic() - started
            print(json.dumps({"row": row.id, "status": status, "seconds": spent}), file=file)


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3]))
