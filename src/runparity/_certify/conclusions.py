"""From a profile and the evidence to the verdict. `certify` and `verify` both come this way."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

from runparity._api.records import Cell, Environment, Run
from runparity._api.runner import Execution
from runparity._api.vocabulary import STATUSES
from runparity._certify import evidence
from runparity._certify.certificate import (
    Certificate,
    Fault,
    ProfileId,
    RowResult,
    Signer,
    State,
    System,
    Verdict,
    Waiver,
)
from runparity._certify.documents import Flaw, parse
from runparity._certify.evidence import Files
from runparity._certify.faults import accuracy_of, faults_of, variation
from runparity._certify.issuer import this_issuer
from runparity._certify.profile import FrozenRow, Profile
from runparity._certify.thaw import Thaw
from runparity._certify.trials import Judged, judge_trial
from runparity._certify.waivers import with_waivers

_LEAST_REAL_FIRST: tuple[Execution, ...] = ("simulated", "emulated", "native")
_ENVIRONMENT = "e1"


@dataclass
class Evidence:
    """`runs` has those of each row of the profile."""

    profile: Profile
    system: System
    environment: Environment
    runs: list[list[Judged]]

    def as_recorded(self) -> Self:
        """With the statuses that the issuer's judge gave, in place of this one's."""
        return replace(self, runs=[[run.as_recorded() for run in runs] for runs in self.runs])

    def discrepancies(self) -> Iterator[str]:
        for field in self.system.model_extra or ():
            yield f"{evidence.SYSTEM} has the unknown field {field!r}."
        yield from (text for runs in self.runs for run in runs for text in run.discrepancies())


def judge_evidence(profile: Profile, files: Files) -> Evidence:
    """Raises Flaw if it is damaged or contradicts itself."""
    system, environment = read_system(files)
    if system.profile_sha256 != profile.digest:
        raise Flaw(f"{evidence.SYSTEM} names another profile than this copy of {profile.label}.")
    thaw, runs = Thaw(profile), []
    for index, row in enumerate(profile.rows):
        names = evidence.trial_names(index, row.id)
        found = (judge_trial(thaw, row, name, files, environment.runner) for name in names)
        runs.append([run for run in found if run])
    return Evidence(profile, system, environment, runs)


def conclude(
    judged: Evidence, waivers: Sequence[Waiver], issued: str, signer: Signer | None
) -> tuple[Certificate, Run]:
    profile, system, environment = judged.profile, judged.system, judged.environment
    rows, cells = [], []
    executions = {environment.declarations.execution}
    if environment.hardware.get("emulator") or environment.hardware.get("software_device"):
        executions.add("emulated")
    for row, runs in zip(profile.rows, judged.runs, strict=True):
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
        issuer=this_issuer(),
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


def _row_result(row: FrozenRow, runs: Sequence[Judged], waivers: Sequence[Waiver]) -> RowResult:
    faults = [part for fault in faults_of(runs) for part in with_waivers(waivers, row.id, fault)]
    notes = [note for run in runs for note in (*run.trial.cell.overrides, *run.trial.cell.notes)]
    vacuous = (v.name for run in runs for v in run.vectors if v.status == "inconclusive")
    notes += [f"the vector {name!r} proves nothing: wrong answers pass it too" for name in vacuous]
    sweeps = (run.sweep for run in runs if run.sweep)
    return RowResult(
        id=row.id,
        family=row.family,
        ops=row.ops,
        state=_state(faults),
        faults=faults,
        vectors=list(accuracy_of(row, runs)),
        notes=list(dict.fromkeys(notes)),
        sweep=max(sweeps, key=lambda sweep: sweep.runtime.largest or 0.0, default=None),
    )


def _state(faults: Sequence[Fault]) -> State:
    if unexcused := {fault.outcome for fault in faults if not fault.waiver}:
        return "inconclusive" if unexcused == {"inconclusive"} else "failed"
    return "waived" if faults else "pass"


def _verdict(rows: Sequence[RowResult]) -> Verdict:
    """Waivers alone certify nothing: some row has to pass."""
    states = {row.state for row in rows}
    if states & {"failed", "inconclusive"} or "pass" not in states:
        return "not conformant"
    return "conformant with waivers" if "waived" in states else "conformant"


def _cell(runs: Sequence[Judged], row: RowResult) -> Cell:
    """The row as other commands read it: its worst run."""
    worst = min((run.trial.cell for run in runs), key=lambda cell: STATUSES.index(cell.status))
    own = [f"{fault.outcome}: {fault.detail}" for fault in row.faults if not fault.vectors]
    changes = {"environment": _ENVIRONMENT, "flaky": bool(variation(runs))}
    return worst.model_copy(update={**changes, "notes": [*worst.notes, *own]})
