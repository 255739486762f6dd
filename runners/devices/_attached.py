"""What the runners that can execute on a device have in common."""

from collections.abc import Mapping
from typing import Any

from runparity import CannotExecute, Runner

from ._device import Device


class Attachable(Runner):
    """Executes in the worker, or on `attached` once there is one. The device decides the label."""

    attached: Device | None = None

    def attach(self, device: Mapping[str, Any]) -> None:
        self.attached = Device(**device)
        self.isolated = not self.attached.rpc
        # Until the device has shown otherwise.
        self.execution = "emulated"

    def inspect_device(self) -> Mapping[str, Any] | None:
        """The hardware record, or None for the host's CPU. Raises CannotExecute."""
        raise NotImplementedError

    def unavailable(self) -> str | None:
        if (reason := super().unavailable()) or not self.attached:
            return reason
        try:
            self.hardware()
        except CannotExecute as error:
            return str(error)
        return None

    def hardware(self) -> Mapping[str, Any] | None:
        record = self.inspect_device()
        if record is not None:
            self.execution = "emulated" if "emulator" in record else "native"
        return record
