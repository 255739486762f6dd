"""Which releases of ExecuTorch can run on which torch. Its wheels do not always say."""

import re
from importlib import metadata

# A tensor's binary layout changed between these and their predecessors.
_TORCH, _EXECUTORCH = (2, 13), (1, 4)


def mispairing() -> str | None:
    """Across that change every call fails, which would be put down to the runtime."""
    torch, own = metadata.version("torch"), metadata.version("executorch")
    is_new = _series(torch) >= _TORCH
    if is_new == (_series(own) >= _EXECUTORCH) or not re.fullmatch(r"[\d.]+(\+c\w+)?", own):
        return None  # A build from source links against the torch that is there.
    wanted = f"executorch{'>=' if is_new else '<'}{'.'.join(map(str, _EXECUTORCH))}"
    return (
        f"executorch {own} cannot run on torch {torch}. Run: pip install '{wanted}' torch=={torch}"
    )


def _series(version: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", version)[:2]))
