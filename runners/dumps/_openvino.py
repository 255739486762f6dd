"""The .xml of OpenVINO's IR."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from pathlib import Path
from xml.etree import ElementTree

from runparity import UsageError

from ._converted import Converted, Node, Value, as_inventory
from ._dialect import Inventory

_HEAD_CHARACTERS = 500
_DTYPES = {"FP16": "float16", "FP32": "float32", "FP64": "float64", "BF16": "bfloat16"}
_DTYPES |= {f"{s[0].upper()}{n}": f"{s}{n}" for s in ("int", "uint") for n in (8, 16, 32, 64)}
_DTYPES["BOOL"] = "bool"


class OpenVinoIr(Converted):
    title = "OpenVINO's .xml"

    def read(self, path: Path, text: str, recorded: Collection[str]) -> Inventory | None:
        if "<net " not in text[:_HEAD_CHARACTERS]:
            return None
        try:
            bodies = ElementTree.fromstring(text).iterfind(".//layers/..")
            nodes = [node for body in bodies for node in _in(body)]
        except ElementTree.ParseError:
            raise UsageError(
                f"{path} is cut off or damaged. Expected the .xml that save_model writes."
            ) from None
        return as_inventory("openvino-ir", nodes, "openvino-cpu")


def _in(body: ElementTree.Element) -> Iterator[Node]:
    values: dict[tuple[str | None, ...], Value] = defaultdict(Value)
    sources = {
        (edge.get("to-layer"), edge.get("to-port")): (edge.get("from-layer"), edge.get("from-port"))
        for edge in body.iterfind("edges/edge")
    }
    for layer in body.iterfind("layers/layer"):
        name, outputs = layer.get("type", ""), []
        for port in layer.iterfind("output/port"):
            outputs.append(value := values[layer.get("id"), port.get("id")])
            value.dtype = _DTYPES.get(port.get("precision", ""), "")
            value.rank = len(port.findall("dim"))
        ends = ((layer.get("id"), port.get("id")) for port in layer.iterfind("input/port"))
        inputs = [values[sources[end]] for end in ends if end in sources]
        data = {key: text for each in layer.iterfind("data") for key, text in each.items()}
        options = ["approximate=tanh"] if data.get("approximation_mode") == "TANH" else []
        options += ["groups"] if name.startswith("GroupConv") else []
        resize = "resize_nearest" if data.get("mode") == "nearest" else "resize_bilinear"
        yield Node(name, inputs, outputs, options, resize if name == "Interpolate" else "")
