"""PT2E: export, prepare, calibrate and convert, with XNNPACK's quantiser or Core ML's."""

import copy
import dataclasses
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import nn
from torch.fx import GraphModule

from ._graph import check_quantised
from ._rows import Batches, needed


@dataclass(frozen=True)
class Pt2e:
    name: str
    tags: Sequence[str]
    quantiser: Callable[[], Any]

    def quantise(self, model: nn.Module, batches: Batches, operators: Sequence[str]) -> nn.Module:
        quantiser = self.quantiser()
        pt2e = needed("torchao.quantization.pt2e.quantize_pt2e")
        # Copied, since preparing folds batch norms into the weights.
        exported = torch.export.export(copy.deepcopy(model), batches[0])
        observed = pt2e.prepare_pt2e(exported.module(check_guards=False), quantiser)
        _calibrate(observed, batches)
        converted: GraphModule = pt2e.convert_pt2e(observed)
        check_quantised(converted.graph, operators, outputs="static" in self.tags)
        return converted


def _calibrate(observed: GraphModule, batches: Batches) -> None:
    """Find ranges that do not depend on the order in which this CPU adds."""
    # Core ML's observers also round, and one flipped code would move every later range.
    observed.apply(needed("torchao.quantization.pt2e.fake_quantize").disable_fake_quant)
    with torch.no_grad():
        for batch in batches:
            observed(*batch)
    for node in observed.graph.nodes:
        if node.op == "call_module" and node.all_input_nodes[0].op != "get_attr":
            for name, limit in observed.get_submodule(node.target).named_buffers():
                if name.endswith(("min_val", "max_val")):
                    limit.copy_(limit.bfloat16())


def _xnnpack(*, by_channel: bool, dynamic: bool) -> Any:
    xnnpack = needed("executorch.backends.xnnpack.quantizer.xnnpack_quantizer")
    config = xnnpack.get_symmetric_quantization_config(
        is_per_channel=by_channel, is_dynamic=dynamic
    )
    if not dynamic:
        # The default observer searches a histogram, where one changed bit can move the result.
        observer = needed("torchao.quantization.pt2e").MinMaxObserver
        spec = dataclasses.replace(
            config.input_activation, observer_or_fake_quant_ctr=observer.with_args(eps=2**-12)
        )
        config = dataclasses.replace(config, input_activation=spec, output_activation=spec)
    return xnnpack.XNNPACKQuantizer().set_global(config)


def _coreml(scheme: str, *, by_channel: bool) -> Any:
    """ExecuTorch's copy of the quantiser. coremltools' own imports what torch has removed."""
    optimize = needed("coremltools.optimize.torch.quantization")
    coreml = needed("executorch.backends.apple.coreml.quantizer")
    settings = {
        "quantization_scheme": scheme,
        "activation_dtype": torch.quint8,
        "weight_dtype": torch.qint8,
        "weight_per_channel": by_channel,
        "activation_observer": "min_max",
        "weight_observer": "min_max",
    }
    config = optimize.LinearQuantizerConfig.from_dict({"global_config": settings})
    return coreml.CoreMLQuantizer(config)


def _xnnpack_flow(activations: str, weights: str) -> Pt2e:
    make = partial(_xnnpack, by_channel=weights == "channel", dynamic=activations == "dynamic")
    tags = ("pt2e", "xnnpack_quantiser", activations, f"by_{weights}")
    return Pt2e(f"{activations}_{weights}", tags, make)


def _coreml_flow(scheme: str, weights: str) -> Pt2e:
    make = partial(_coreml, scheme, by_channel=weights == "channel")
    return Pt2e(f"apple_{weights}", ("pt2e", "apple_quantiser", "static", f"by_{weights}"), make)


TENSOR = _xnnpack_flow("static", "tensor")
CHANNEL = _xnnpack_flow("static", "channel")
DYNAMIC_TENSOR = _xnnpack_flow("dynamic", "tensor")
DYNAMIC_CHANNEL = _xnnpack_flow("dynamic", "channel")
APPLE_TENSOR = _coreml_flow("affine", "tensor")
APPLE_CHANNEL = _coreml_flow("symmetric", "channel")
