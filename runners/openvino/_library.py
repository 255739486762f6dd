"""OpenVINO with its telemetry off. Its import alone would send an event."""

import sys

# Without that package OpenVINO takes its own stub. Its variable for opting out is too new.
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]

import openvino as ov  # noqa: E402

__all__ = ["ov"]
