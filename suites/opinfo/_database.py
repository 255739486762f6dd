"""All that this suite assumes of PyTorch's private OpInfo API."""

import importlib.util
import itertools
import warnings
from dataclasses import dataclass
from typing import Any
from unittest import mock

import torch

from runparity import UsageError
from runparity.kit.torch_internals import opinfo_table

Arguments = tuple[tuple[Any, ...], dict[str, Any]]


@dataclass(frozen=True)
class Operator:
    name: str
    function: Any
    dtypes: frozenset[torch.dtype]
    is_deterministic: bool
    info: Any

    def samples(self, dtype: torch.dtype, limit: int | None = None) -> list[Arguments]:
        try:
            with warnings.catch_warnings(action="ignore"):
                # Not sample_inputs(), which searches the stack for a test on every call.
                samples = self.info.sample_inputs_func(self.info, "cpu", dtype, False)
                chosen = itertools.islice(samples, limit)
                return [((sample.input, *sample.args), sample.kwargs) for sample in chosen]
        except (AttributeError, TypeError) as error:
            raise _moved(error) from error


def operators() -> list[Operator]:
    if importlib.util.find_spec("expecttest") is None:
        raise UsageError("the opinfo suite needs expecttest: pip install expecttest")
    try:
        # The import would otherwise lock torch.backends' settings for the rest of the process.
        with mock.patch("torch.backends.disable_global_flags"):
            database = opinfo_table()
        return [_operator(info) for info in database]
    except (ImportError, AttributeError, TypeError) as error:
        raise _moved(error) from error


def _operator(info: Any) -> Operator:
    # PyTorch's tests call random operators through a wrapper that sets the seed.
    names = getattr(getattr(info.op, "__code__", None), "co_names", ())
    is_varying = getattr(info, "has_nondeterministic_output", False)  # torch 2.11 lacks it.
    return Operator(
        name=info.full_name,
        function=info.op,
        dtypes=frozenset(info.supported_dtypes("cpu")),
        is_deterministic=not is_varying and "wrapper_set_seed" not in names,
        info=info,
    )


def _moved(error: Exception) -> UsageError:
    return UsageError(
        f"the opinfo suite reads the private table op_db, which has moved or changed in torch "
        f"{torch.__version__} ({error}). Install torch 2.13, or run the ops suite."
    )
