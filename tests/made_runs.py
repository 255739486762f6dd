"""Made-up runs, for tests of what reads runs."""

from click.testing import CliRunner

from runparity import Cell, Environment, Run, VectorResult
from runparity._api.records import worst_of
from runparity._cli.main import main
from runparity._runs.defects.naming import name_defects
from runparity._runs.ownership import RECORD
from runparity._runs.store import save_run

# Active in HTML, Markdown, a spreadsheet, a shell, a terminal or XML.
MARKUP = (
    "=1+1 </script><img src=x onerror=\"document.title=1\"> [a](b) `c` | @all $(d) 'e' "
    "\x1b[31m\x00\x08\u202e]]> é\n# f"
)
WHY = "all zeros would pass too"


def vector(name="ordinary", status="pass", **fields):
    kind = "values" if status == "mismatch" else None
    category = name if name in ("tiny", "huge") else "ordinary"
    return VectorResult(
        **{"name": name, "category": category, "kind": kind, **fields}, status=status
    )


def cell(case="add", status="pass", runner="npu", dtype="float32", **fields):
    if fields.get("vectors"):
        worst = worst_of(fields["vectors"])
        status = worst.status
        fields = {"kind": worst.kind, "message": worst.message, **fields}
    kind = "values" if status == "mismatch" else None
    names = {"case": case, "dtype": dtype, "runner": runner, "environment": runner}
    return Cell(
        id=f"ops/{case}-{dtype}-{runner}", status=status, **{**names, "kind": kind, **fields}
    )


def run(*cells, version="1.0", environment=None, catalogue=(), **fields):
    settings = {"version": version, "versions": {"npu-sdk": version}, **(environment or {})}
    environments = {c.environment: Environment(runner=c.runner, **settings) for c in cells}
    made = Run(cells=list(cells), environments=environments, **fields)
    name_defects(made, catalogue)
    return made


def run_with_every_caveat():
    declarations = {"compute_dtype": "float16", "flushes_subnormals": True}
    return run(
        cell("simulated_case", execution="simulated"),
        cell("emulated_case", execution="emulated"),
        cell("fallback_case", delegation={"delegated": 0, "total": 3}),
        cell("flaky_case", "mismatch", flaky=True, baseline="known"),
        cell("override_case", overrides=["atol=0.1: a table lookup"]),
        cell("everywhere", "error", baseline="known"),
        cell("everywhere", "mismatch", "gpu", baseline="known"),
        environment={"declarations": declarations},
    )


def run_with_markup_everywhere():
    texts = {"message": MARKUP, "notes": [MARKUP]}
    bad = cell(
        MARKUP,
        runner=MARKUP,
        vectors=[vector(MARKUP, "error", **texts)],
        overrides=[MARKUP],
        recipe=MARKUP,
        log_tail=MARKUP,
        log="javascript:document.title=1",
        **texts,
    )
    return run(bad, version=MARKUP, environment={"hardware": {"cpu": MARKUP}}, notes=[MARKUP])


def inconclusive(name="ordinary", **fields):
    return vector(name, "inconclusive", **{"untested": [(0, 0)], "message": WHY, **fields})


def contents(folder):
    files = (file for file in folder.rglob("*") if file.is_file() and file.name != RECORD)
    return {file.relative_to(folder).as_posix(): file.read_bytes() for file in files}


def saved(made, folder):
    folder.mkdir(parents=True)
    save_run(made, folder)
    return folder


def cli(*arguments):
    return CliRunner().invoke(main, [str(word) for word in arguments], catch_exceptions=False)
