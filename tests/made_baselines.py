"""Made-up cells, for tests of baselines."""

from runparity import Cell, Environment, Run, VectorResult
from runparity._runs.baselines.accept import Acceptance
from runparity._runs.baselines.baseline import Baseline, Scope

HARDWARE = {"platform": "linux-x86_64", "features": ["avx2"]}
ENTRY = """[[known]]
"s/f-float16-npu" = { a = "mismatch (values), error 0.01, wrong 2" }
"""


def wrong(name="a", **changes):
    fields = {"status": "mismatch", "kind": "values", "stage": "compare"}
    return VectorResult(
        name=name, **fields | {"max_abs_error": 0.01, "wrong_elements": 2} | changes
    )


def cell_of(*vectors, case="f", runner="npu"):
    return Cell(
        id=f"s/{case}-float16-{runner}",
        case=case,
        dtype="float16",
        runner=runner,
        environment="e",
        status=vectors[0].status if vectors else "pass",
        vectors=list(vectors),
        message=vectors[0].message if vectors else "",
    )


def run_of(*cells, **fields):
    return Run(
        cells=cells, environments={"e": Environment(version="1.0", hardware=HARDWARE)}, **fields
    )


def verdict(text, cell):
    Baseline({"known.toml": text}, [Scope("s", "npu")]).mark(cell, HARDWARE, every_vector_ran=True)
    return cell.baseline


def raised(message, status="error", stage="compile", name="a"):
    return VectorResult(name=name, status=status, stage=stage, message=message)


def accept(run, place, repeats=None):
    return Acceptance(run, place).write(repeats)
