"""Tensors in a generated file: spelled out where they are small, beside it where they are not."""

import importlib.util
import math
import textwrap
from pathlib import Path
from typing import Any

import torch

from runparity._base.errors import UsageError
from runparity._base.files import write_atomically
from runparity._base.tensors import dense, raw_bytes
from runparity._base.torch_internals import QUANTISED_OPERATORS
from runparity._graph.graph import Graph, all_steps
from runparity._graph.source import PRELUDE, enclosed, modules_used
from runparity._runs import ownership

MAX_SPELLED_ELEMENTS = 256
_DEFINED_IN = {"quantized_decomposed": QUANTISED_OPERATORS}
_TORCHS_OWN = {"aten", "prim", "prims", "higher_order"}
_ALIGNMENT = 16
_WIDTH = 72
_READER = """\
DATA = bytearray(pathlib.Path(__file__).with_name({name!r}).read_bytes())


def stored(offset, dtype, *shape):
    count = torch.Size(shape).numel()
    return torch.frombuffer(DATA, dtype=dtype, count=count, offset=offset).reshape(shape).clone()"""


class Literals:
    """Spells tensors bit for bit, for the file at `path`. Raw bytes need no library to read."""

    def __init__(self, path: Path) -> None:
        self._path, self._data = path, bytearray()

    def __call__(self, tensor: torch.Tensor) -> str:
        if type(tensor) is not torch.Tensor:
            raise UsageError(
                f"a weight is a {type(tensor).__name__}, which cannot be written to a file. Have "
                "the case unwrap it, as torchao.utils.unwrap_tensor_subclass does."
            )
        tensor = dense(tensor)
        values = self._values(tensor.contiguous())
        if tensor.is_contiguous():
            return values
        if tensor.is_contiguous(memory_format=torch.channels_last):
            return f"{values}.to(memory_format=torch.channels_last)"
        layout = f"{tuple(tensor.shape)}, {tensor.stride()}, dtype={tensor.dtype}"
        return f"torch.empty_strided({layout}).copy_{enclosed('()', [values], width=0)}"

    def imports(self, graph: Graph) -> list[str]:
        """Modules besides torch that the file needs. Ask when every tensor is spelled."""
        targets = [step.target for step in all_steps(graph.steps)]
        libraries = {getattr(target, "namespace", "aten") for target in targets} - _TORCHS_OWN
        libraries = {_DEFINED_IN.get(library, library) for library in libraries}
        for library in libraries:
            if importlib.util.find_spec(library) is None:
                raise UsageError(
                    f"the failure needs an operator of torch.ops.{library}, and no package "
                    f"named {library} defines it. Move its definition into one."
                )
        return [*modules_used(graph), *(["pathlib"] if self._data else []), *sorted(libraries)]

    def prelude(self) -> str:
        reader = _READER.format(name=self._data_file.name)
        return f"{PRELUDE}\n{reader}" if self._data else PRELUDE

    def write(self, text: str, folder: Path | None = None) -> list[Path]:
        """Write the file, with its data if it has any. With `folder`, write a copy there."""
        folder = folder or self._path.parent
        contents: dict[Path, str | bytes] = {folder / self._path.name: text}
        if self._data:
            contents[folder / self._data_file.name] = bytes(self._data)
        try:
            folder.mkdir(parents=True, exist_ok=True)
            if not self._data:
                ownership.remove([folder / self._data_file.name])
            for path, content in contents.items():
                write_atomically(path, content)
        except OSError as error:
            raise UsageError(f"cannot write {self._path}: {error.strerror}.") from None
        return list(contents)

    @property
    def _data_file(self) -> Path:
        return data_file(self._path)

    def _values(self, tensor: torch.Tensor) -> str:
        shape, flat = tuple(tensor.shape), tensor.reshape(-1)
        typed = "" if tensor.dtype == torch.float32 else f", dtype={tensor.dtype}"
        if not flat.numel():
            return f"torch.zeros({shape}{typed})"
        is_real = not tensor.is_complex()
        rows = flat.view(torch.uint8).reshape(flat.numel(), -1)
        if is_real and flat.numel() > 4 and bool((rows == rows[0]).all()):
            return f"torch.full({shape}, {_number(flat[0])}{typed})"
        if flat.numel() > MAX_SPELLED_ELEMENTS:
            self._data += bytes(-len(self._data) % _ALIGNMENT)
            offset = len(self._data)
            self._data += raw_bytes(tensor)
            return f"stored({offset}, {tensor.dtype}, {', '.join(map(str, shape))})"
        if not is_real:
            return f"torch.view_as_complex({self._values(torch.view_as_real(tensor))})"
        if len(nested := _nested(tensor)) <= _WIDTH:
            return f"torch.tensor({nested}{typed})"
        lines = textwrap.wrap(_nested(flat)[1:-1] + ",", _WIDTH, break_on_hyphens=False)
        listed = "".join(f"    {line}\n" for line in lines)
        reshape = f".reshape{shape}" if len(shape) > 1 else ""
        return f"torch.tensor([\n{listed}]{typed}){reshape}"


def data_file(path: Path) -> Path:
    return path.with_suffix(".bin")


def _nested(tensor: torch.Tensor) -> str:
    return f"[{', '.join(map(_nested, tensor))}]" if tensor.dim() else _number(tensor)


def _number(element: torch.Tensor) -> str:
    """The shortest decimal that gives the element back."""
    value: Any = element.item()
    if (
        isinstance(value, float)
        and math.isfinite(value)
        and not (abs(value) < 1e6 and value % 1 == 0)
    ):
        for digits in range(1, 17):
            short = float(f"{value:.{digits}g}")
            if torch.tensor(short, dtype=element.dtype).item() == value:
                return repr(short)
    return repr(value)
