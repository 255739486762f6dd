"""The folder that a certification is written to, one finished trial at a time."""

import contextlib
import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import torch

from runparity._base.errors import UsageError
from runparity._base.files import is_torn, write_atomically
from runparity._certify import evidence
from runparity._certify.certificate import Certificate, System, Waiver
from runparity._certify.conclusions import conclude, judge_evidence, read_system
from runparity._certify.differences import changes
from runparity._certify.documents import Flaw, as_bytes
from runparity._certify.evidence import Files, RowRun
from runparity._certify.folder import LOCK, is_litter, read_bundle
from runparity._certify.pages import draw_report
from runparity._certify.profile import Profile
from runparity._certify.signing import PrivateKey, statement_of
from runparity._certify.tensors import pack, strides_of
from runparity._certify.verify import changed_files
from runparity._engine.outcome import Outcome
from runparity._runs import ownership
from runparity._runs.folders import locked, remove_if_empty, writing_to
from runparity._runs.journal import now

# A digest's value tells a reader nothing.
_DIGESTS = {
    "profile_sha256": "the profile or its tolerances have changed",
    "environment.options_digest": "the runner's options have changed",
    "environment.fingerprint": "the runner's code, options, toolchain or device have changed",
    "environment.harness": "runparity or PyTorch has changed",
}
_MAX_CHANGES = 4
_TOP = (evidence.SYSTEM, *evidence.CONCLUSIONS)
_FOLDER = re.compile(rf"{evidence.PROFILE}|{evidence.ROWS}(/\d{{3,}}-[\w.+-]+)?")


class Bundle:
    """Nothing on disk changes before `claimed`. It lists its own files, so it has no record."""

    def __init__(self, folder: Path, profile: Profile, *, resume: bool, overwrite: bool) -> None:
        self.folder, self.profile = folder, profile
        self._resume, self._overwrite = resume, overwrite
        self._check()

    @contextlib.contextmanager
    def claimed(self, system: System) -> Iterator[None]:
        with locked(self.folder / LOCK, "certification"):
            try:
                self._check()
                self._begin(system)
                yield
            except Flaw as flaw:
                raise UsageError(f"{self.folder}: {flaw} Start again with --overwrite.") from None

    def has(self, name: str) -> bool:
        return (self.folder / (name + evidence.RECORD)).exists()

    def add(self, name: str, outcome: Outcome) -> None:
        """The record is written last, so a trial that has one is whole."""
        cell, counts, overwritten = outcome.cell, {}, defaultdict(list)
        tensors: dict[str, torch.Tensor] = {}
        for vector, response in zip(cell.vectors, outcome.responses, strict=False):
            counts[vector.name] = [len(call) for call in response.outputs]
            for step, call in enumerate(response.outputs):
                tensors |= {
                    evidence.output_name(vector.name, step, n): t for n, t in enumerate(call)
                }
            for step, index, _, after in response.overwrites:
                overwritten[vector.name].append((step, index))
                tensors[evidence.overwritten_name(vector.name, step, index)] = after
        cell.log = name + evidence.LOG if outcome.log.strip() else ""
        trial = RowRun(
            cell=cell,
            artifacts=outcome.artifact,
            outputs=counts,
            strides=strides_of(tensors),
            overwritten=overwritten,
            worker_died=outcome.worker_died,
        )
        self._remove(name + evidence.LOG, name + evidence.OUTPUTS)
        self._write({cell.log: outcome.log.encode(errors="replace")} if cell.log else {})
        self._write({name + evidence.OUTPUTS: pack(tensors)} if tensors else {})
        self._write({name + evidence.RECORD: as_bytes(trial)})

    def issue(self, waivers: Sequence[Waiver], key: PrivateKey | None) -> Certificate:
        """Conclude from what is on disk, as a verifier will."""
        self._own()  # A file may have been put here during the run.
        files = read_bundle(self.folder, math.inf)
        for name in sorted(files.keys() - set(evidence.possible_files(self.profile))):
            raise UsageError(f"{self.folder / name} is no part of a bundle. Move it, and --resume.")
        judged = judge_evidence(self.profile, files)
        for discrepancy in judged.discrepancies():
            raise Flaw(discrepancy)
        certificate, run = conclude(judged, waivers, now(), key.signer if key else None)
        written = {
            evidence.CERTIFICATE: as_bytes(certificate),
            evidence.RESULTS: run.model_dump_json().encode(),
            **{name: draw_report(name, certificate) for name in evidence.REPORTS},
        }
        statement = statement_of(files | written, certificate)
        written |= {evidence.ENVELOPE: key.envelope(statement)} if key else {}
        # The statement goes last and comes first, since it marks the others as ours.
        self._remove(*evidence.CONCLUSIONS)
        self._write({evidence.STATEMENT: statement, **written})
        return certificate

    def _check(self) -> None:
        folder = self.folder
        if self._resume and self._overwrite:
            raise UsageError("--resume and --overwrite conflict. Give one.")
        if folder.exists() and not folder.is_dir():
            raise UsageError(f"{folder} is a file. Give a folder with --out.")
        if not all(map(is_torn, self._own())) and not (self._resume or self._overwrite):
            raise UsageError(
                f"{folder} already holds a certification. Give another --out, or --resume to "
                "finish it, or --overwrite to replace it."
            )

    def _own(self) -> list[Path]:
        """All that it holds but the litter, each folder after its contents. Refuses a stranger."""
        is_begun = bool(ownership.own([self.folder / evidence.SYSTEM]))

        def walk(parent: Path) -> Iterator[Path]:
            paths = sorted(path for path in parent.glob("*") if not is_litter(path.name))
            files = ownership.own(p for p in paths if parent != self.folder or p.name in _TOP)
            for path in paths:
                name = path.relative_to(self.folder).as_posix()
                is_folder = path.is_dir() and not path.is_symlink() and _FOLDER.fullmatch(name)
                if not (is_torn(path) or (is_begun and (is_folder or path in files))):
                    raise UsageError(
                        f"{self.folder} holds {name}, which `certify` did not write like that. "
                        "Move it, or give another --out."
                    )
                yield from walk(path) if is_folder else ()
                yield path

        return list(walk(self.folder))

    def _begin(self, system: System) -> None:
        for torn in filter(is_torn, self._own()):
            torn.unlink()
        self._remove(ownership.RECORD)  # `report` leaves one.
        if self._resume and (self.folder / evidence.SYSTEM).exists():
            self._check_unchanged(system)
        else:
            self._clear()
            self._write({evidence.SYSTEM: as_bytes(system)})
        self._write({f"{evidence.PROFILE}/{n}": data for n, data in self.profile.files.items()})

    def _clear(self) -> None:
        """The system description stays to the last, since it marks the rest as ours."""
        self._remove(*evidence.CONCLUSIONS)
        with writing_to(self.folder):
            for path in self._own():
                if path.is_file() and path != self.folder / evidence.SYSTEM:
                    path.unlink()
                elif path.is_dir():
                    remove_if_empty(path)

    def _check_unchanged(self, system: System) -> None:
        files = read_bundle(self.folder, math.inf)
        if evidence.STATEMENT in files:
            # These are made again, and an interruption may have left some unwritten.
            for problem in changed_files(files, excused=evidence.CONCLUSIONS):
                raise Flaw(problem)
        before, after = (s.model_dump(exclude={"started"}) for s in (read_system(files)[0], system))
        if changed := [_DIGESTS.get(c.partition(" ")[0], c) for c in changes(before, after)]:
            listed = "; ".join(changed[:_MAX_CHANGES])
            raise Flaw(f"one certificate is for one profile and system, but {listed}.")

    def _write(self, files: Files) -> None:
        for name, data in files.items():
            with writing_to((self.folder / name).parent):
                write_atomically(self.folder / name, data)

    def _remove(self, *names: str) -> None:
        with writing_to(self.folder):
            for name in names:
                (self.folder / name).unlink(missing_ok=True)
