"""TVMScript: Relax operators, and the calls of TIR kernels and packed functions."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

from ._dialect import STRING, Dialect, Inventory, Operator, comment

_DEFINITION = re.compile(r"@(R\.function|Tx?\.prim_func)\b[^@]{0,300}?\bdef (\w+)")
_SIGN = re.compile(r": R\.Tensor\(")
_MODULE = r"(?:cls|Module)\."
_CALLS = (
    # What it is given first is the kernel that this builtin calls.
    rf'R\.call_packed\(\s*+"(vm\.builtin\.call_tir_dyn)",\s*+{_MODULE}(\w++)'
    rf'|R\.(?:vm\.)?call_\w++\(\s*+(?:"([^"\n]++)"|(?:{_MODULE})?(\w++))'
    r"|cls\.(\w++)\(|Module\.(\w++)\("
    r"|R\.([a-z][\w.]*+)\("
)
_SYNTAX = re.compile(
    r"(vm|memory|builtin|dist)\.|(func_attr|func_name|func_ret_\w+|function|dataflow|output|const"
    r"|shape|tuple|prim_value|str|dtype|match_cast|null_value|emit\w*|device|vdevice)$"
)
_BOOKKEEPING = re.compile(
    r"shape_func\d*$|vm\.builtin\.(make_|match_|check_|alloc_|call_tir_dyn|null_value|copy$)"
)
# Words in a kernel's name that say how it was made, and the library that it calls.
_FILLERS = {"fused", "relax", "nn", "tir", "NT", "cublas", "cudnn", "cutlass", "hipblas", "thrust"}
# Kernels that LegalizeOps names after TOPI's function, where that differs from the operator.
_TOPI_NAMES = {
    "cast": "astype",
    "concatenate": "concat",
    "transpose": "permute_dims",
    "leaky_relu": "leakyrelu",
    "gather": "gather_elements",
}
_MAX_WORDS = 4
_BY_NAME = (
    "Kernels are linked by their names to the Relax operators that they were made from. The cases "
    "compile those anew, so the schedules and library calls in this file were not run."
)


class TvmScript(Dialect):
    title = "TVMScript"

    def read(self, path: Path, text: str, recorded: Collection[str]) -> Inventory | None:
        defined = {name: kind for kind, name in _DEFINITION.findall(text)}
        if not (defined or _SIGN.search(text)):
            return None
        kernels = Counter({name: 0 for name, kind in defined.items() if kind != "R.function"})
        relax: Counter[str] = Counter()
        pattern = f"{_CALLS}|{STRING}|{comment('#', text)}"
        for (*callees, operator), calls in Counter(re.findall(pattern, text)).items():
            if operator and not _SYNTAX.match(operator):
                relax[f"relax.{operator}"] += calls
            # The body of a Relax function is counted where it is defined.
            for callee in filter(None, callees):
                if defined.get(callee) != "R.function":
                    kernels[callee] += calls
        known = {name.rpartition(".")[2]: name for name in sorted(recorded)}
        known |= {topi: known[name] for topi, name in _TOPI_NAMES.items() if name in known}
        operators = [Operator(name, calls, (name,)) for name, calls in relax.items()]
        operators += [Operator(name, n, _parts(name, known)) for name, n in kernels.items()]
        return Inventory("tvm-relax-tir", operators, [_BY_NAME] if kernels else [])

    def spell(self, name: str, is_exported: bool) -> str | None:
        return name if name.startswith("relax.") and not is_exported else None


def _parts(kernel: str, known: Mapping[str, str]) -> tuple[str, ...]:
    """Only a fused kernel is taken apart: take_sorted_probs is no take."""
    if _BOOKKEEPING.match(kernel):
        return ()
    words = kernel.removeprefix("vm.builtin.").split("_")
    is_fused = words[0] == "fused"
    words = [word for word in words if word.rstrip("0123456789") not in _FILLERS]
    found = tuple(dict.fromkeys(_fused(words, known))) if is_fused else ()
    return found or (_lookup(words, known) or kernel,)


def _fused(words: list[str], known: Mapping[str, str]) -> Iterator[str]:
    start, unknown = 0, []
    while start < len(words):
        ends = range(min(start + _MAX_WORDS, len(words)), start, -1)
        end = next((end for end in ends if _lookup(words[start:end], known)), None)
        if end is None:
            unknown.append(words[start].rstrip("0123456789"))
        else:
            yield from ["_".join(unknown)] * bool(unknown)
            yield _lookup(words[start:end], known)
            unknown = []
        start = end or start + 1
    yield from ["_".join(unknown)] * bool(unknown)


def _lookup(words: list[str], known: Mapping[str, str]) -> str:
    """Kernels of one operator are numbered, and the operator's own name may end in a digit."""
    name = "_".join(words)
    stem = name.rstrip("0123456789")
    return known.get(name[: len(stem) + 1]) or known.get(stem, "")
