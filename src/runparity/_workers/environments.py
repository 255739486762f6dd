"""The record of one runner on one host."""

import hashlib
import json
import platform

from runparity._api.records import Environment
from runparity._base.emulation import host_emulator
from runparity._base.host import host_hardware
from runparity._runs.secrets import slow_digest
from runparity._workers.code_digest import harness_digest
from runparity._workers.settings import WorkerSettings
from runparity._workers.specs import Description, RunnerSpec


def environment_of(
    spec: RunnerSpec, described: Description, settings: WorkerSettings
) -> Environment:
    stamps = described.artifact.files if described.artifact else []
    options, device = slow_digest(spec.options), slow_digest(spec.device)
    hardware, declared = described.hardware, described.declarations
    if not hardware and is_remote(spec, described):
        hardware = {"device": "not reached"}
    elif not hardware and (emulator := host_emulator()):
        # A runner that executes on the host does not know what the host is.
        hardware = {**host_hardware(), "emulator": emulator}
        if declared.execution == "native":
            declared = declared.model_copy(update={"execution": "emulated"})
    return Environment(
        runner=spec.name,
        selector=spec.selector,
        options_digest=options,
        version=described.version,
        versions=described.versions,
        declarations=declared,
        details=described.details,
        host=platform.node(),
        hardware=hardware or host_hardware(),
        policy=settings.policy_label,
        adapter=spec.adapter,
        fingerprint=described.identity
        and digest_of_json(described.identity, options, device, *map(str, stamps))[:16],
        artifact=stamps,
        harness=harness_digest(),
        limits=settings.limits,
    )


def is_remote(spec: RunnerSpec, described: Description) -> bool:
    return spec.device is not None or described.isolated or described.is_lost


def digest_of_json(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()
