"""The system description, in brief for page one and in full for the end."""

import json
from collections.abc import Iterator, Mapping

from runparity import Certificate, Environment

from .._text import one_line

_BRIEF, _FULL = 200, 4000
_MAX_BRIEF_HARDWARE = 8
_FIRST = ("device", "gpu", "driver", "cpu", "emulator", "os", "platform", "transport", "runtime")
_LABELS = {"cpu": "CPU", "gpu": "GPU", "os": "OS"}
_EXECUTIONS = {
    "native": "native",
    "emulated": "emulated: software stood in for the hardware",
    "simulated": "simulated: a model of the runtime computed the outputs",
}


def in_brief(certificate: Certificate) -> list[tuple[str, str]]:
    system = certificate.system
    environment = Environment.model_validate(system.environment)
    hardware = {k: v for k, v in environment.hardware.items() if k != "features" and v}
    if hardware.get("device") == hardware.get("cpu"):
        hardware.pop("device", None)
    keys = [*(k for k in _FIRST if k in hardware), *(k for k in hardware if k not in _FIRST)]
    declared = "; ".join(_declared(environment))
    facts = [
        ("Execution", _EXECUTIONS[certificate.execution]),
        *(
            (_LABELS.get(k, k.replace("_", " ").capitalize()), _words(hardware[k]))
            for k in keys[:_MAX_BRIEF_HARDWARE]
        ),
        ("Versions", _words(environment.versions)),
        ("Flags", _words(environment.details)),
        ("Declares", declared and f"{declared}. This loosens nothing."),
        ("Compiled on", ", ".join(_words(system.host.get(key, "")) for key in ("cpu", "os"))),
        ("Tested with", _words(system.tools)),
    ]
    return [(one_line(label, 24), one_line(value, _BRIEF)) for label, value in facts if value]


def in_full(certificate: Certificate) -> list[tuple[str, str]]:
    system = certificate.system
    described = {**system.environment, "started": system.started}
    described.pop("options", None)  # Earlier releases stored them.
    if system.host != system.environment.get("hardware"):
        described["compiled on"] = system.host
    facts = []
    for key, value in described.items():
        parts = value.items() if isinstance(value, dict) else [("", value)]
        facts += [(f"{key}: {part}" if part else key, _words(item)) for part, item in parts]
    return [(one_line(label, 80), one_line(value, _FULL)) for label, value in facts if value]


def _declared(environment: Environment) -> Iterator[str]:
    declared = environment.declarations
    if declared.compute_dtype:
        yield f"computes in {declared.compute_dtype}"
    if declared.flushes_subnormals:
        yield "flushes subnormals"
    if declared.boundary_dtypes:
        yield f"converts {', '.join(declared.boundary_dtypes)} at its boundary"


def _words(value: object) -> str:
    if isinstance(value, Mapping):
        return ", ".join(f"{key} {text}" for key, item in value.items() if (text := _words(item)))
    if isinstance(value, list):
        return " ".join(map(_words, value))
    return "" if value is None else value if isinstance(value, str) else json.dumps(value)
