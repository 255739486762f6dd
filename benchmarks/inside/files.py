"""Writes a model as the usual exporters and quantisers do. ONNX files then lose all their names."""

import copy
import shutil
import tempfile
from pathlib import Path

import torch

from runparity._base.plugins import registered


def _is_text(calls):
    return not calls[0][0].is_floating_point()


def _nameless(path):
    import onnx

    model, names = onnx.load(path), {"": ""}
    graph = model.graph

    def renamed(name):
        return names.setdefault(name, f"t{len(names)}")

    for value in (*graph.input, *graph.output, *graph.initializer, *graph.value_info):
        value.name = renamed(value.name)
    for number, node in enumerate(graph.node):
        node.name, node.doc_string = f"n{number}", ""
        node.input[:], node.output[:] = [*map(renamed, node.input)], [*map(renamed, node.output)]
        del node.metadata_props[:]
    onnx.save(model, path)


def onnx_float32(model, calls, path):
    torch.onnx.export(model, calls[0], path, input_names=["x"], dynamo=False)


def onnx_float16(model, calls, path):
    import onnx
    from onnxruntime.transformers.float16 import convert_float_to_float16

    onnx_float32(model, calls, path)
    onnx.save(convert_float_to_float16(onnx.load(path), keep_io_types=True), path)


def onnx_int8(model, calls, path):
    """As ONNX Runtime recommends: dynamic for text, and static for images."""
    from onnxruntime import quantization

    class Reader(quantization.CalibrationDataReader):
        feeds = ({"x": x.numpy()} for (x,) in calls)

        def get_next(self):
            return next(self.feeds, None)

    onnx_float32(model, calls, path)
    if _is_text(calls):
        quantization.quantize_dynamic(path, path)
    else:
        kinds = ["Conv", "Gemm", "MatMul", "Add", "Relu", "Clip", "MaxPool", "GlobalAveragePool"]
        quantization.quantize_static(
            path, path, Reader(), per_channel=True, op_types_to_quantize=kinds
        )


def _onnx(write):
    def nameless(model, calls, path):
        write(model, calls, path)
        _nameless(path)

    return nameless


def _openvino(write, *, is_half=False):
    def converted(model, calls, path):
        from runparity.runners.openvino._library import ov

        _onnx(write)(model, calls, source := path.with_suffix(".source.onnx"))
        ov.save_model(ov.Core().read_model(source), path, compress_to_fp16=is_half)
        source.unlink()

    return converted


def _lowered(model, call, path):
    from executorch import exir
    from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner

    program = torch.export.export(model, call)
    edge = exir.to_edge_transform_and_lower(program, partitioner=[XnnpackPartitioner()])
    path.write_bytes(edge.to_executorch().buffer)


def pte_float32(model, calls, path):
    _lowered(model, calls[0], path)


def pte_float16(model, calls, path):
    call = tuple(x.half() if x.is_floating_point() else x for x in calls[0])
    _lowered(copy.deepcopy(model).half(), call, path)


def pte_int8(model, calls, path):
    from executorch.backends.xnnpack.quantizer import xnnpack_quantizer as xnnpack
    from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e

    settings = xnnpack.get_symmetric_quantization_config(True, is_dynamic=_is_text(calls))
    module = torch.export.export(copy.deepcopy(model), calls[0]).module()
    quantiser = xnnpack.XNNPACKQuantizer().set_global(settings)
    # That would turn the integers that are added to indices into floats.
    quantiser.transform_for_annotation = lambda module: module
    observed = prepare_pt2e(module, quantiser)
    for call in calls:
        observed(*call)
    _lowered(convert_pt2e(observed), calls[0], path)


def _compiled_by(name, **options):
    """The file that one of runparity's runners gets from its toolchain."""

    def compiled(model, calls, path):
        runner = registered("runners")[name].load()(**options)
        runner.recipe = next(reversed(runner.recipes), "")
        with tempfile.TemporaryDirectory() as folder:
            runner.compile(torch.export.export(model, calls[0]), Path(folder))
            shutil.move(next(Path(folder).glob(f"*{path.suffix}")), path)

    return compiled


# By suffix and precision.
WRITERS = {
    ("onnx", "float32"): _onnx(onnx_float32),
    ("onnx", "float16"): _onnx(onnx_float16),
    ("onnx", "int8"): _onnx(onnx_int8),
    ("xml", "float32"): _openvino(onnx_float32),
    ("xml", "float16"): _openvino(onnx_float32, is_half=True),
    ("xml", "int8"): _openvino(onnx_int8),
    ("pte", "float32"): pte_float32,
    ("pte", "float16"): pte_float16,
    ("pte", "int8"): pte_int8,
    ("mlpackage", "float32"): _compiled_by("coreml-sim"),
    ("mlpackage", "float16"): _compiled_by("coreml-sim-fp16"),
    ("mlpackage", "int8"): _compiled_by("coreml-sim-fp16", weights="int8"),
    ("so", "float32"): _compiled_by("tvm-llvm-fused"),
    ("aimodel", "float32"): _compiled_by("coreai-cpu"),
    ("vmfb", "float32"): _compiled_by("iree-cpu", flags=["--iree-flow-trace-dispatch-tensors"]),
}
