"""A converted graph, told in PyTorch's words, which are those of the cases and the catalogue."""

import contextlib
import mmap
import re
import struct
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from runparity import UsageError

from . import _aten
from ._dialect import Dialect, Inventory, Operator

# ATen's name, then the formats' names for it without capitals or underscores. `#` is the number of
# spatial axes. Any other name only changes its spelling, as LogSoftmax does to log_softmax.
_SYNONYMS = """
conv#d: conv convolution groupconvolution conv2d conv3d depthwiseconv2d convinteger qlinearconv
conv_transpose#d: convtranspose convtranspose2d transposeconv convolutionbackpropdata
conv_transpose#d: groupconvolutionbackpropdata
linear: gemm fullyconnected qgemm matmulnbits
matmul: matmul batchmatmul batchmatrixmultiply matmulinteger qlinearmatmul
max_pool#d: maxpool maxpool2d maxpooling2d
avg_pool#d: avgpool averagepool averagepool2d avgpooling2d
adaptive_avg_pool#d: globalaveragepool globalavgpooling2d adaptiveavgpool
batch_norm: batchnormalization batchnorminference nativebatchnormlegitnotraining
layer_norm: layernormalization nativelayernorm mvn
group_norm: groupnormalization nativegroupnorm
instance_norm: instancenormalization
rms_norm: rmsnormalization
softmax: softmax
softplus: softplus
relu: relu
prelu: prelu
leaky_relu: leakyrelu
sigmoid: logistic
silu: swish
hardswish: hardswish hswish
hardsigmoid: hardsigmoid hsigmoid sigmoidhard
clamp: clip relun1to1 relu0to1
add: add qlinearadd
sub: subtract
mul: multiply
div: divide realdiv
floor_divide: floordiv
remainder: mod floormod
pow: power
neg: negate negative
sqrt: squareroot
rsqrt: reciprocalsquareroot
reciprocal: inverse
ceil: ceiling
sum: reducesum
mean: reducemean
prod: reduceprod
amax: reducemax
amin: reducemin
any: reduceany reducelogicalor
all: reduceall reducelogicaland
argmax: argmax reduceargmax
argmin: argmin reduceargmin
cumsum: cumsum
topk: topk topkv2
isnan: isnan
isinf: isinf
nonzero: nonzero
eq: equal
ne: notequal
lt: less
le: lessequal lessorequal
gt: greater
ge: greaterequal greaterorequal
logical_and: and
logical_or: or
logical_not: not
where: select selectv2
to: cast convert convertlike castlike tocopy todimordercopy
clone: identity copy clonedimorder
reshape: staticreshape
permute: transpose statictranspose
unsqueeze: expanddims
expand: broadcast broadcastto
repeat: tile
cat: concat concatenation concatenate2 concatenate3 concatenate4 concatenate5
stack: pack
unbind: unpack
slice: stridedslice staticslice slicebyindex slicebysize
split: splitv variadicsplit
pad: padv2 mirrorpad staticconstantpad
flip: reverse reversev2
index_select: gather
gather: gatherelements gatheralongaxis
index: gathernd
index_put: scatternd scatterndupdate
scatter: scatterelements scatterelementsupdate scatteralongaxis
embedding: embeddinglookup
arange: range range1d
full: fill constantofshape
upsample_bilinear2d: resizebilinear staticresizebilinear2d upsamplebilinear
upsample_nearest2d: resizenearest resizenearestneighbor upsamplenearestneighbor
quantize_per_tensor: quantize quantizelinear dynamicquantizelinear
dequantize_per_tensor: dequantize dequantizelinear
"""
_ATEN_NAMES = {
    name: line.partition(":")[0] for line in _SYNONYMS.splitlines() for name in line.split()[1:]
}
_SIZES = ("shape", "shape_of", "size", "rank")
_BOOKKEEPING = (*_SIZES, "const", "constant", "parameter", "result")
_LOST_OPTIONS = (
    "A file does not show what its converter dropped or fused, and most defects arise there. To "
    "find those, give coverage the model too."
)


@dataclass(eq=False)
class Value:
    """What the format does not say is empty or 0. `maker` is the operator that gave it."""

    dtype: str = ""
    rank: int = 0
    is_constant: bool = False
    maker: str = ""


class Node(NamedTuple):
    """`aten` is ATen's name, where that depends on more than the node's own name."""

    name: str
    inputs: Sequence[Value]
    outputs: Sequence[Value]
    options: Sequence[str] = ()
    aten: str = ""


class Converted(Dialect):
    """Its operators are linked to the cases through ATen's names."""

    def spell(self, name: str, is_exported: bool) -> str | None:
        is_counted = is_exported and "." in name and _aten.spell(name, is_exported)
        return name.split(".")[1].strip("_") if is_counted else None


@contextlib.contextmanager
def mapped(path: Path, expected: str) -> Iterator[memoryview]:
    """Its weights are never read, so a file may be larger than memory."""
    try:
        with path.open("rb") as file:
            yield memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
    except (OSError, ValueError, LookupError, RecursionError, struct.error):
        raise UsageError(f"{path} is cut off or damaged. Expected {expected}.") from None


def as_inventory(
    dialect: str, nodes: Sequence[Node], runner: str, notes: Sequence[str] = ()
) -> Inventory:
    """`nodes` are in the order in which they run."""
    parts: dict[str, dict[str, None]] = defaultdict(dict)
    dtypes: dict[str, dict[str, None]] = defaultdict(dict)
    calls = set()
    for node in nodes:
        op = _aten_name(node)
        # Arithmetic on sizes and on weights alone never sees the data.
        is_fixed = op in _SIZES or all(value.is_constant for value in node.inputs)
        operands = node.inputs[op == "where" and len(node.inputs) > 2 :] or node.outputs
        dtype = operands[0].dtype if operands else ""
        if op not in _BOOKKEEPING:
            parts[node.name][op] = None
        for value in node.outputs:
            value.dtype = value.dtype or dtype
        if not (is_fixed or op in _BOOKKEEPING):
            calls.add(" ".join([op, dtype or "-", *node.options, *_company(node)]))
            dtypes[node.name] |= {dtype: None} if dtype else {}
        for value in node.outputs:
            value.maker, value.is_constant = op, is_fixed and op != "parameter"
    counts = Counter(node.name for node in nodes)
    operators = [Operator(n, count, [*parts[n]], [*dtypes[n]]) for n, count in counts.items()]
    return Inventory(dialect, operators, [*notes, _LOST_OPTIONS], sorted(calls), runner)


def _aten_name(node: Node) -> str:
    name = node.aten or node.name
    spelled = re.sub(r"(?<=[a-z0-9])(?=[A-Z][a-z])", "_", name).lower().strip("_")
    spelled = _ATEN_NAMES.get(spelled.replace("_", ""), spelled)
    rank = next(filter(None, (value.rank for value in node.inputs[:2])), 4)
    return re.sub(r"\s", "_", spelled.replace("#", str(min(max(rank - 2, 1), 3)))) or "-"


def _company(node: Node) -> Iterator[str]:
    first = node.inputs[0]
    yield from ["constant_first"] if first.is_constant else []
    yield from ["weight"] if any(value.is_constant for value in node.inputs) else []
    yield from [f"rank={first.rank}"] if first.rank else []
    yield from (f"gives={value.dtype}" for value in node.outputs[:1] if value.dtype)
    makers = {value.maker for value in node.inputs if value.maker and not value.is_constant}
    yield from (f"after={maker}" for maker in sorted(makers))
