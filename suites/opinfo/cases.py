"""A case for each of the first few samples of each operator."""

import os

import torch

from runparity import Case, UsageError, case

from ._database import Operator, operators
from ._left_out import is_left_out
from ._samples import sample_case

CAP_VARIABLE = "RUNPARITY_OPINFO_SAMPLES"
DEFAULT_CAP = 2
FLOATS = (torch.float32, torch.float16)


def _cap() -> int:
    text = os.environ.get(CAP_VARIABLE, "").strip() or str(DEFAULT_CAP)
    if not text.isdecimal() or int(text) < 1:
        raise UsageError(f"{CAP_VARIABLE} is {text!r}. Give a whole number from 1 up.")
    return int(text)


def _declare(operator: Operator, cap: int) -> None:
    dtypes = [dtype for dtype in FLOATS if dtype in operator.dtypes]
    if not dtypes and torch.int64 in operator.dtypes:
        dtypes = [torch.int64]
    if not dtypes or not (count := len(operator.samples(dtypes[0], cap))):
        return

    @case(name=operator.name, dtypes=dtypes, params={str(n): {"number": n} for n in range(count)})
    def build(dtype: torch.dtype, number: int) -> Case:
        return sample_case(operator, dtype, number)


def _declare_all() -> None:
    cap = _cap()
    for operator in operators():
        if operator.is_deterministic and not is_left_out(operator.name):
            _declare(operator, cap)


_declare_all()
