"""From a job's export to what a worker compiles."""

import functools
from typing import Any

import torch
from torch.export import ExportedProgram

from runparity._base.tensors import digest_of
from runparity._base.torch_internals import QUANTISED_OPERATORS, is_traceable_wrapper_subclass
from runparity._cases.programs import operators, state_of
from runparity._engine.job import Job
from runparity._service.fingerprint import installed_contents
from runparity._service.programs import content_digest
from runparity._service.registration import address_of
from runparity._workers.compile_input import CompileInput

_TORCH_NAMESPACES = {"aten", "prim", "prims", "higher_order"}
_TORCH_MODULES = {"quantized_decomposed": QUANTISED_OPERATORS, "export": "torch.export.custom_ops"}


def compile_input_of(
    exported: ExportedProgram, job: Job, how: dict[str, Any], *, is_reloaded: bool
) -> CompileInput:
    """`how` has the facts of the export that a worker cannot find by itself."""
    custom = [op for op in operators(exported) if op.namespace not in _TORCH_NAMESPACES]
    libraries = sorted({op.namespace for op in custom})
    wrappers = {type(t).__module__ for t in state_of(exported) if is_traceable_wrapper_subclass(t)}
    libraries += sorted({name.partition(".")[0] for name in wrappers})
    identities = [_identity(name) for name in libraries if name not in _TORCH_MODULES]
    address, content = job.origin and address_of(job.origin), content_digest(exported)
    is_fresh = bool(address) and not (job.mark or is_reloaded)
    facts = [torch.__version__, *identities, content, is_fresh, is_reloaded, *job.without]
    digest = None if None in identities else digest_of(facts)
    program = CompileInput(lambda: exported, digest, job.without, is_reloaded=is_reloaded)
    if address and is_fresh:
        program.source = {**address, **how, "digest": content}
    if libraries:
        imports = [_TORCH_MODULES.get(name, name) for name in libraries]
        program.registration = {
            "imports": [*imports, address["module"]] if address and not digest else imports,
            "operators": list(map(str, custom)),
            "case": address,
        }
    return program


@functools.cache
def _identity(library: str) -> str | None:
    contents = installed_contents(library)
    return contents and digest_of([contents])
