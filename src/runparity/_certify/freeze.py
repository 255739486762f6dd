"""Making a profile from its outline. This is the only PyTorch run that a verdict rests on."""

import dataclasses
from pathlib import Path

import torch

from runparity._api.cases import Previous
from runparity._api.records import Declarations, worst_of
from runparity._api.sweeps import Sweep
from runparity._base.errors import UsageError
from runparity._base.files import is_plain_file, write_atomically
from runparity._base.imports import import_export
from runparity._base.sizes import format_size
from runparity._base.tensors import dense, digest_of
from runparity._cases.flatten import FlatVector
from runparity._certify import profile as frozen
from runparity._certify.coarsening import coarsened
from runparity._certify.documents import MAX_JSON_BYTES, sha256
from runparity._certify.outline import Chosen, Outline, check_vector_names, read_outline
from runparity._certify.tensors import pack, squeezed, strides_of
from runparity._certify.thaw import Thaw
from runparity._engine.subject import Subject
from runparity._graph.reading import read_graph
from runparity._graph.storing import as_stored
from runparity._jobs import job_for
from runparity._judge.compare import judge
from runparity._judge.expected import Expected
from runparity._judge.policy import load_policy
from runparity._judge.sampling.references import RUNS
from runparity._judge.sweep import STRETCH
from runparity._runs import ownership
from runparity._runs.folders import writing_to
from runparity._sweeps.oracle import Swept
from runparity._workers.attempt import Failure
from runparity._workers.guard import guarded
from runparity._workers.settings import DEFAULT_CELL_TIMEOUT


def freeze(path: Path, out: Path | None, *, overwrite: bool) -> tuple[frozen.Profile, Path]:
    """Write the profile, by default beside its outline, and return it with its folder."""
    import_export()
    outline, chosen = read_outline(path)
    folder = out or path.with_name(frozen.folder_name(outline.name, outline.version))
    if ownership.own([folder / frozen.MANIFEST]) and not overwrite:
        raise UsageError(
            f"{folder} holds a profile, and its certificates verify only against it. "
            "Raise `version`, or give --overwrite if it was never released."
        )
    profile = guarded(lambda: _checked(_Freezer(outline, path.parent).profile(chosen)))
    with writing_to(folder):
        files = {folder / name: data for name, data in profile.files.items()}
        # An interrupted call has left files that no manifest lists yet.
        same = {file for file in filter(is_plain_file, files) if file.read_bytes() == files[file]}
        ownership.require_room(*(file for file in files if file not in same))
        for file, data in files.items():
            write_atomically(file, data)
    return profile, folder


class _Store:
    """Equal tensors are kept once."""

    def __init__(self) -> None:
        self.tensors: dict[str, torch.Tensor] = {}
        self.size = 0
        self._names: dict[str, str] = {}

    def __call__(self, tensor: torch.Tensor, squeeze: bool = False) -> str:
        if type(tensor) not in (torch.Tensor, torch.nn.Parameter) or tensor.is_quantized:
            raise UsageError(f"it holds a {type(tensor).__name__}. A profile takes plain tensors.")
        if (digest := digest_of([tensor])) not in self._names:
            name, kept = str(len(self._names)), dense(tensor)
            name, kept = squeezed(name, kept) if squeeze else (name, kept)
            self._names[digest], self.tensors[name] = name, kept
            self.size += kept.nbytes
        return self._names[digest]


class _Freezer:
    def __init__(self, outline: Outline, folder: Path) -> None:
        self.outline = outline
        policy = outline.tolerances
        self.policy = load_policy(folder / policy if policy and Path(policy).suffix else policy)
        self.rules = self.policy.model_copy(update={"overrides": ()}).rules("", [], "", None)
        self.inputs, self.references = _Store(), _Store()
        self.vector_names: set[str] = set()

    def profile(self, chosen: list[Chosen]) -> frozen.Profile:
        rows = []
        for each in chosen:
            try:
                rows.append(self._row(each))
            except (Failure, UsageError) as error:
                raise UsageError(f"{each.row.id} cannot be frozen: {error}") from None
            self._check_size(self.inputs.size + self.references.size)
        check_vector_names(self.outline, self.vector_names)
        files = {
            frozen.INPUTS: pack(self.inputs.tensors),
            frozen.REFERENCES: pack(self.references.tensors),
        }
        manifest = frozen.Manifest(
            name=self.outline.name,
            version=self.outline.version,
            summary=" ".join(self.outline.summary.split()),
            torch=torch.__version__,
            allows_flushing=self.outline.allow_flushing,
            rules=self.rules,
            digests={name: sha256(data) for name, data in files.items()},
            strides=strides_of(self.inputs.tensors),
            rows=rows,
        )
        files[frozen.MANIFEST] = text = manifest.model_dump_json().encode() + b"\n"
        self._check_size(sum(map(len, files.values())))
        self._check_size(len(text), MAX_JSON_BYTES)
        return frozen.Profile(frozen.Manifest.model_validate_json(text), files)

    def _row(self, chosen: Chosen) -> frozen.FrozenRow:
        row = chosen.row
        subject = Subject(job_for(row), DEFAULT_CELL_TIMEOUT)
        self.vector_names |= {heading.name for heading in subject.headings}
        sweep = _frozen_sweep(subject.oracle.sweep) if isinstance(subject.oracle, Swept) else None
        vectors = [
            v for group in subject.groups() for v in group if self.outline.takes(v.name, v.category)
        ]
        if not vectors:
            raise UsageError(
                "it has none of the chosen vectors. Leave it out, or change `vectors`."
            )
        rules = self.policy.rules(row.id, subject.ops, "", subject.case.tolerance)
        graph = read_graph(subject.case, subject.arguments, vectors, strict=subject.is_strict)
        return frozen.FrozenRow(
            suite=row.suite,
            source=chosen.family.suite,
            case=row.case,
            dtype=row.dtype,
            family=chosen.family.name,
            ops=subject.ops,
            program=as_stored(graph, self.inputs),
            vectors=[self._vector(subject, vector) for vector in vectors],
            rules=None if rules == self.rules else rules,
            sweep=sweep,
        )

    def _vector(self, subject: Subject, vector: FlatVector) -> frozen.FrozenVector:
        declared = Declarations(flushes_subnormals=self.outline.allow_flushing)
        is_swept = isinstance(subject.oracle, Swept)
        return frozen.FrozenVector(
            name=vector.name,
            category=vector.category,
            calls=[
                [x.output if isinstance(x, Previous) else self.inputs(x, is_swept) for x in call]
                for call in vector.calls
            ],
            references=[
                [self._reference(coarsened(e) if is_swept else e, is_swept) for e in call]
                for call in subject.expected(vector, declared, RUNS[-1])
            ],
        )

    def _reference(self, expected: Expected, squeeze: bool) -> frozen.Reference:
        reference, plain = frozen.Reference(tensors={}), Expected(expected.eager)
        for name in (field.name for field in dataclasses.fields(Expected)):
            if isinstance(value := getattr(expected, name), torch.Tensor):
                reference.tensors[name] = self.references(value.contiguous(), squeeze)
            elif value != getattr(plain, name):
                reference.fields[name] = value
        return reference

    @staticmethod
    def _check_size(size: int, limit: int = frozen.MAX_PROFILE_BYTES) -> None:
        if size > limit:
            raise UsageError(f"the profile would be over {format_size(limit)}. Split it.")


def _frozen_sweep(sweep: Sweep) -> frozen.FrozenSweep:
    """Each class becomes one vector, whose references are all stored."""
    names = set()
    for vector in sweep:
        if vector.name in names or len(vector.calls[0][0]) > STRETCH:
            raise UsageError(
                f"a profile takes only sweeps of one block of up to {STRETCH:,} inputs. Choose a "
                "dtype of 16 bits or fewer."
            )
        names.add(vector.name)
    return frozen.FrozenSweep(width=sweep.width, possible=sweep.size_of_domain)


def _checked(profile: frozen.Profile) -> frozen.Profile:
    """Each stored program must export again, and meet references that a wrong answer would not."""
    thaw = Thaw(profile)
    for row in profile.rows:
        try:
            subject, results = Subject(thaw.job(row), DEFAULT_CELL_TIMEOUT), []
            vectors = (vector for group in subject.groups() for vector in group)
            for stored, vector in zip(row.vectors, vectors, strict=True):
                pair = thaw.expected(stored), subject.run_exported(vector)
                own = judge(vector.name, vector.category, *pair, profile.rules(row), Declarations())
                if own.status == "mismatch":
                    raise UsageError(
                        f"its exported graph differs from the module on vector {vector.name!r}: "
                        f"{own.message}. Export sees only tensors: keep state in buffers."
                    )
                results.append(own)
            if (worst := worst_of(results)).status == "inconclusive":
                raise UsageError(
                    f"it is inconclusive, so no runtime could pass it. On vector {worst.name!r}, "
                    f"{worst.message}. Tighten its tolerance, add a vector, or leave it out."
                )
        except (Failure, UsageError) as error:
            raise UsageError(f"{row.id} cannot be frozen: {error}") from None
    return profile
