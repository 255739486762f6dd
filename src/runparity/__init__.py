"""Does this runtime, on this hardware, compute what PyTorch computes?"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from runparity._api.artifacts import Artifact, Contents, Misfit, Port
from runparity._api.cases import Case, Previous, Vector, case
from runparity._api.runner import CannotExecute, DeviceLost, LoweredOp, Pass, Runner, Unsupported
from runparity._api.taps import Excerpt, Grid, InnerTensor
from runparity._base.errors import UsageError

if TYPE_CHECKING:
    from runparity._api.answers import Answer
    from runparity._api.defects import Defect
    from runparity._api.parts import Accuracy, Cost, Drift, Layer
    from runparity._api.records import Cell, Environment, Run, VectorResult
    from runparity._api.rng import Rng
    from runparity._api.sweep_records import SweepResult
    from runparity._api.sweeps import Sweep
    from runparity._api.task_records import Agreement
    from runparity._api.tolerance import Tolerance
    from runparity._api.vocabulary import STATUSES
    from runparity._calls import assert_parity, check
    from runparity._certify.certificate import Certificate
    from runparity._judge.expected import Expected
    from runparity._runs.history import History
    from runparity._runs.store import load_run

__all__ = [
    "STATUSES",
    "Accuracy",
    "Agreement",
    "Answer",
    "Artifact",
    "CannotExecute",
    "Case",
    "Cell",
    "Certificate",
    "Contents",
    "Cost",
    "Defect",
    "DeviceLost",
    "Drift",
    "Environment",
    "Excerpt",
    "Expected",
    "Grid",
    "History",
    "InnerTensor",
    "Layer",
    "LoweredOp",
    "Misfit",
    "Pass",
    "Port",
    "Previous",
    "Rng",
    "Run",
    "Runner",
    "Sweep",
    "SweepResult",
    "Tolerance",
    "Unsupported",
    "UsageError",
    "Vector",
    "VectorResult",
    "assert_parity",
    "case",
    "check",
    "load_run",
]

# These load on first use: workers do without pydantic, and reports without torch.
_LAZY = {
    "Certificate": "_certify.certificate",
    "Expected": "_judge.expected",
    "History": "_runs.history",
    "Rng": "_api.rng",
    "Sweep": "_api.sweeps",
    "SweepResult": "_api.sweep_records",
    "Tolerance": "_api.tolerance",
    "load_run": "_runs.store",
    "Agreement": "_api.task_records",
    "Answer": "_api.answers",
    "Defect": "_api.defects",
    "STATUSES": "_api.vocabulary",
    **dict.fromkeys(("assert_parity", "check"), "_calls"),
    **dict.fromkeys(("Cell", "Environment", "Run", "VectorResult"), "_api.records"),
    **dict.fromkeys(("Accuracy", "Cost", "Drift", "Layer"), "_api.parts"),
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _LAZY:
            raise AttributeError(f"module 'runparity' has no attribute {name!r}")
        return getattr(import_module(f"runparity.{_LAZY[name]}"), name)
