"""Keeps modules of a half-precision model in float32. Users are shown these very lines."""

import copy
import inspect
import json
import re
import textwrap
from collections.abc import Sequence
from typing import Any

import torch

from runparity._base.torch_internals import pytree

_IMPORTS = "import copy, torch\nfrom torch.utils import _pytree as pytree\n"
_ANNOTATION = re.compile(r": (Any|Sequence\[str\])| -> \w+")


def keep_in_float32(model: Any, original: Any, names: Sequence[str], half: Any) -> None:
    def cast(values: Any, old: Any, new: Any) -> Any:
        return pytree.tree_map_only(
            torch.Tensor, lambda t: t.to(new) if t.dtype == old else t, values
        )

    for name in names:
        kept = copy.deepcopy(original.get_submodule(name))
        kept.register_forward_pre_hook(lambda _, *a: cast(a, half, torch.float), with_kwargs=True)
        kept.register_forward_hook(lambda _, __, out: cast(out, torch.float, half))
        model.set_submodule(name, kept)


def code_for(names: Sequence[str], half: torch.dtype) -> str:
    function = _ANNOTATION.sub("", inspect.getsource(keep_in_float32)).replace("\n\n", "\n")
    assignment = f"names = {json.dumps(list(names))}"
    listed = textwrap.wrap(
        assignment, 96, subsequent_indent="    ", break_on_hyphens=False, break_long_words=False
    )
    usage = f"# `original` is the float32 model, and `model` a copy of it in {half}."
    call = f"keep_in_float32(model, original, names, {half})"
    return "\n".join([_IMPORTS, function, *listed, usage, call])
