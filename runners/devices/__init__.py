"""Executing a native program on a device that has a POSIX shell, and saying what that device is."""

from ._attached import Attachable
from ._device import Device, last_line
from ._facts import PROBE, Facts, is_software, local_record, machine_name, with_gpu
from ._remote import Remote, Tool, died_of
from ._shell import Result
from ._wheels import FETCH, wheel_file

__all__ = [
    "FETCH",
    "PROBE",
    "Attachable",
    "Device",
    "Facts",
    "Remote",
    "Result",
    "Tool",
    "died_of",
    "is_software",
    "last_line",
    "local_record",
    "machine_name",
    "wheel_file",
    "with_gpu",
]
