"""The file in a run's folder that names the checked model, so that its cells can run again."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import replace

from runparity._base.errors import UsageError
from runparity._check.request import Request
from runparity._runs import ownership
from runparity._runs.folders import writing_to
from runparity._runs.output import Output, holds_run
from runparity._setup.options import RunOptions

FILE = "check.py"
# It has no @case, so pytest passes it over when it collects a project that holds runs.
_HEADER = '''"""Written by `runparity check`. It names the model of this run."""

from runparity._check.cases import declare
'''


def case_text(request: Request, dtypes: Sequence[str]) -> str:
    keywords = {"inputs": list(request.inputs), "dtypes": list(dtypes), **request.options()}
    arguments = [repr(str(request.source)), *(f"{k}={v!r}" for k, v in keywords.items())]
    return "".join([_HEADER, "\ndeclare(\n", *(f"    {each},\n" for each in arguments), ")\n"])


def require_room(output: Output, text: str) -> None:
    """Refuse to replace a file of the user's, or to resume the run of another model."""
    file = output.path / FILE
    found = file.read_text("utf-8", "replace") if file.is_file() else None
    if output.earlier is not None and found != text:
        raise UsageError(
            f"the run in {output.folder} is of another model, or other inputs, dtypes or gates. "
            f"Give another --out, or finish it with: runparity run --resume --out {output.folder}"
        )
    ownership.require_room(file)


@contextlib.contextmanager
def placed(options: RunOptions, text: str) -> Iterator[RunOptions]:
    """Yield the options that run the file. If they are refused, the folder is left as it was."""
    output = Output(options)
    is_new = not output.path.exists()
    if not (options.out or options.resume):
        is_new = True
        output.claim()
        output.release()
    file = output.path / FILE
    with writing_to(output.path):
        before = file.read_bytes() if file.exists() else None
        ownership.write(file, text)
    try:
        yield replace(options, suite=[str(output.folder / FILE)], out=str(output.folder))
    except UsageError:
        if before is not None:
            ownership.write(file, before)
        elif not holds_run(output.path):
            (ownership.clear if is_new else ownership.remove)([file])
        raise
