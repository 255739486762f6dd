"""From a profile and the evidence to the verdict. `certify` and `verify` both come this way."""

from collections.abc import Sequence
from importlib.metadata import entry_points

from runparity._certify import evidence
from runparity._certify.certificate import (
    Certificate,
    ProfileId,
    RowResult,
    Signer,
    System,
    Verdict,
    Waiver,
)
from runparity._certify.documents import Flaw, parse
from runparity._certify.evidence import Files
from runparity._certify.faults import accuracy_of, faults_of, variation
from runparity._certify.profile import FrozenRow, Profile
from runparity._certify.thaw import Thaw
from runparity._certify.trials import Judged, judge_trial
from runparity._certify.waivers import with_waivers
from runparity._errors import UsageError
from runparity._records import STATUSES, Cell, Environment, Run
from runparity._runner import Execution

_LEAST_REAL_FIRST: tuple[Execution, ...] = ("simulated", "emulated", "native")
_ENVIRONMENT = "e1"


def conclude(
    profile: Profile, files: Files, waivers: Sequence[Waiver], issued: str, signer: Signer | None
) -> tuple[Certificate, Run]:
    """Raises Flaw if the evidence is damaged or contradicts itself."""
    system, environment = read_system(files)
    if system.profile_sha256 != profile.digest:
        raise Flaw(f"{evidence.SYSTEM} names another profile than this copy of {profile.label}.")
    thaw, rows, cells = Thaw(profile), [], []
    executions = {environment.declarations.execution}
    if environment.hardware.get("emulator") or environment.hardware.get("software_device"):
        executions.add("emulated")
    for index, row in enumerate(profile.rows):
        names = evidence.trial_names(index, row.id)
        found = (judge_trial(thaw, row, name, files, environment.runner) for name in names)
        runs = [run for run in found if run]
        rows.append(_row_result(row, runs, waivers))
        cells += [_cell(runs, rows[-1])] if runs else []
        executions |= {run.trial.cell.execution for run in runs}
    verdict, execution = _verdict(rows), min(executions, key=_LEAST_REAL_FIRST.index)
    caveat = "" if execution == "native" else f" ({execution}: not a hardware certificate)"
    facts = profile.manifest.model_dump(include={*ProfileId.model_fields})
    certificate = Certificate(
        headline=verdict + caveat,
        verdict=verdict,
        execution=execution,
        hardware_certificate=execution == "native" and verdict != "not conformant",
        runner=environment.runner,
        profile=ProfileId(**facts, sha256=profile.digest),
        repeats=evidence.REPEATS,
        issued=issued,
        signer=signer,
        system=system,
        waivers=list(waivers),
        rows=rows,
    )
    run = Run(
        started=system.started,
        finished=issued,
        selection={"solo": True, "no_cache": True, "repeat": evidence.REPEATS},
        notes=[f"{profile.label}: {certificate.headline}"],
        environments={_ENVIRONMENT: environment},
        cells=cells,
    )
    return certificate, run


def read_system(files: Files) -> tuple[System, Environment]:
    if evidence.SYSTEM not in files:
        raise Flaw(f"{evidence.SYSTEM} is missing.")
    system = parse(System, evidence.SYSTEM, files[evidence.SYSTEM])
    try:
        return system, Environment.model_validate(system.environment)
    except ValueError:
        raise Flaw(f"{evidence.SYSTEM} is damaged: it does not describe a runner.") from None


def draw_report(name: str, certificate: Certificate) -> bytes:
    for writer in entry_points(group="runparity.certificates", name=name):
        content: str | bytes = writer.load()(certificate)
        return content.encode() if isinstance(content, str) else content
    raise UsageError(f"no writer of {name} is registered. Install runparity again.")


def _row_result(row: FrozenRow, runs: Sequence[Judged], waivers: Sequence[Waiver]) -> RowResult:
    faults = [part for fault in faults_of(runs) for part in with_waivers(waivers, row.id, fault)]
    is_excused = all(fault.waiver for fault in faults)
    notes = [note for run in runs for note in (*run.trial.cell.overrides, *run.trial.cell.notes)]
    return RowResult(
        id=row.id,
        family=row.family,
        ops=row.ops,
        state="pass" if not faults else "waived" if is_excused else "failed",
        faults=faults,
        vectors=list(accuracy_of(row, runs)),
        notes=list(dict.fromkeys(notes)),
    )


def _verdict(rows: Sequence[RowResult]) -> Verdict:
    """Waivers alone certify nothing: some row has to pass."""
    states = {row.state for row in rows}
    if "failed" in states or "pass" not in states:
        return "not conformant"
    return "conformant with waivers" if "waived" in states else "conformant"


def _cell(runs: Sequence[Judged], row: RowResult) -> Cell:
    """The row as other commands read it: its worst run."""
    worst = min((run.trial.cell for run in runs), key=lambda cell: STATUSES.index(cell.status))
    own = [f"{fault.outcome}: {fault.detail}" for fault in row.faults if not fault.vectors]
    changes = {"environment": _ENVIRONMENT, "flaky": bool(variation(runs))}
    return worst.model_copy(update={**changes, "notes": [*worst.notes, *own]})
