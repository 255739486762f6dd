"""The machine that this process runs on."""

import functools
import platform
import subprocess
import sys
from pathlib import Path
from typing import Any


@functools.cache
def host_hardware() -> dict[str, Any]:
    cpu, features = _mac_cpu() if sys.platform == "darwin" else _linux_cpu()
    return {
        "cpu": cpu or platform.machine(),
        "features": sorted(features.lower().split()),
        "platform": f"{sys.platform}-{platform.machine()}",
        "os": platform.platform(),
    }


def _linux_cpu() -> tuple[str, str]:
    try:
        first_core = Path("/proc/cpuinfo").read_text().partition("\n\n")[0]
    except OSError:
        return "", ""
    pairs = (line.partition(":") for line in first_core.splitlines())
    fields = {key.strip(): value.strip() for key, _, value in pairs}
    arm_model = " ".join(fields[key] for key in ("CPU implementer", "CPU part") if key in fields)
    return fields.get("model name", arm_model), fields.get("flags", fields.get("Features", ""))


def _mac_cpu() -> tuple[str, str]:
    command = ["/usr/sbin/sysctl", "-n", "machdep.cpu.brand_string"]
    return subprocess.run(command, capture_output=True, text=True).stdout.strip(), ""
