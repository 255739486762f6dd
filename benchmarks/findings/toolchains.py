"""Each toolchain's documented calls: an exported program and its inputs in, outputs out.

The program is called `times` times with those inputs, and the last call's outputs are returned.
`program.source` is the module that was exported.
Imports are inside the functions, since a process loads only its own toolchain.
"""

import asyncio
import functools
import io
import os
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch

WEB_RELEASE = "1.31.1"
IREE_FLAGS = [
    "--iree-hal-target-device=local",
    "--iree-hal-local-target-device-backends=llvm-cpu",
    "--iree-llvmcpu-target-cpu=host",
    "--iree-input-demote-f64-to-f32=false",
    "--mlir-disable-threading",
]


def executorch_portable(program, inputs, times=1, **lowering):
    from executorch.exir import ExecutorchBackendConfig, to_edge_transform_and_lower
    from executorch.exir.passes.init_mutable_pass import InitializedMutableBufferPass
    from executorch.runtime import Runtime

    edge = to_edge_transform_and_lower(program, **lowering)
    passes = [InitializedMutableBufferPass(["buffer"])] * (times > 1)
    buffer = edge.to_executorch(ExecutorchBackendConfig(passes=passes)).buffer
    loaded = Runtime.get().load_program(buffer)
    method = loaded.load_method("forward")
    return [method.execute(inputs) for _ in range(times)][-1]


def executorch_xnnpack(program, inputs, times=1):
    from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
    from executorch.backends.xnnpack.utils.configs import get_transform_passes

    lowering = {"partitioner": [XnnpackPartitioner()], "transform_passes": get_transform_passes()}
    return executorch_portable(program, inputs, times, **lowering)


def iree_cpu(program, inputs, times=1, *, from_module=False, flags=()):
    """Turbine decomposes some operators of a module, and none of an exported program."""
    import iree.compiler
    import iree.runtime
    from iree.turbine import aot

    code = io.BytesIO()
    # The importer takes only functional programs.
    program = program.run_decompositions({}) if times > 1 else program
    exported = aot.export(program.module(), args=inputs) if from_module else aot.export(program)
    exported.mlir_module.write_bytecode(code)
    binary = iree.compiler.compile_str(code.getvalue(), extra_args=[*IREE_FLAGS, *flags])
    config = iree.runtime.Config("local-sync")
    module = iree.runtime.VmModule.copy_buffer(config.vm_instance, binary)
    arrays = [iree.runtime.asdevicearray(config.device, x.numpy()) for x in inputs]
    main = iree.runtime.load_vm_module(module, config).main
    result = [main(*arrays) for _ in range(times)][-1]
    for x, array in zip(inputs, arrays, strict=True):
        x.numpy()[...] = array.to_host()
    return [torch.tensor(y.to_host()) for y in (result if isinstance(result, tuple) else [result])]


def tvm_llvm(program, inputs, times=1, *, fused=False):
    import tvm
    from tvm.relax.frontend.torch import from_exported_program

    target = tvm.target.Target("llvm")
    pipeline = tvm.relax.get_default_pipeline(target) if fused else "default"
    built = tvm.compile(from_exported_program(program), target, relax_pipeline=pipeline)
    main = tvm.relax.VirtualMachine(built, tvm.cpu())["main"]
    arrays = [tvm.runtime.tensor(x.contiguous().numpy()) for x in inputs]
    outputs = [main(*arrays) for _ in range(times)][-1]
    return [torch.from_numpy(y.numpy()) for y in outputs]


def _unfolded(kind, given):
    """The few operators that coremltools does not fold, by MIL's definitions of them."""
    x, functional = torch.tensor(given.get("x", 0)), torch.nn.functional

    def tensor(name):
        return torch.tensor(given[name]) if name in given else None

    if kind in ("conv", "conv_transpose") and not np.any(given.get("pad", 0)):
        run = getattr(functional, f"{kind}{x.dim() - 2}d")
        layout = {"stride": [*given["strides"]], "dilation": [*given["dilations"]]}
        return run(
            x, tensor("weight"), tensor("bias"), groups=int(given["groups"]), **layout
        ).numpy()
    if kind == "instance_norm":
        affine = {"weight": tensor("gamma"), "bias": tensor("beta")}
        return functional.instance_norm(x, **affine, eps=float(given["epsilon"])).numpy()
    if kind == "dequantize":
        return (np.float32(given["input"]) - given.get("zero_point", 0)) * given["scale"]
    if kind == "batch_norm":
        names = ("mean", "variance", "gamma", "beta")
        return functional.batch_norm(x, *map(tensor, names), eps=float(given["epsilon"])).numpy()
    raise NotImplementedError(f"coremltools does not fold {kind}")


def coreml(program, inputs, times=1, *, traced=False):
    """Core ML predicts only on macOS. This is coremltools' own folding of the converted program."""
    import coremltools as ct
    from coremltools.converters.mil.mil import Builder, Function, types

    kinds = {torch.float32: np.float32, torch.float16: np.float16, torch.bool: np.bool_}
    declared = [ct.TensorType(shape=x.shape, dtype=kinds.get(x.dtype, np.int32)) for x in inputs]
    example = tuple(x.clone() for x in inputs)
    model = ct.convert(
        torch.jit.trace(program.source.eval(), example)
        if traced
        else program.run_decompositions({}),
        inputs=declared if traced else None,
        minimum_deployment_target=ct.target.iOS18,
        compute_precision=ct.precision.FLOAT32,
        skip_model_load=True,
    )
    main = model._mil_program.functions["main"]

    def typed(value, var):
        return np.asarray(value).astype(types.nptype_from_builtin(var.dtype))

    known = {v: typed(x.numpy(), v) for v, x in zip(main.inputs.values(), inputs, strict=True)}

    def value(var):
        if isinstance(var, list | tuple):
            return [*map(value, var)]
        return known.get(var, var.val)

    with Function({}, opset_version=main.opset_version):
        for op in (op for op in main.operations if op.op_type != "const"):
            given = {name: value(var) for name, var in op.inputs.items()}
            made = getattr(Builder, op.op_type)(**given)
            for var, result in zip(op.outputs, np.atleast_1d(made), strict=True):
                known[var] = _unfolded(op.op_type, given) if result.val is None else result.val
    return [torch.tensor(typed(value(var), var)) for var in main.outputs]


def _session(model, inputs, times):
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model, options)
    feed = {port.name: x.numpy() for port, x in zip(session.get_inputs(), inputs, strict=True)}
    return list(map(torch.tensor, [session.run(None, feed) for _ in range(times)][-1]))


def onnxruntime(program, inputs, times=1):
    model = torch.onnx.export(program, verbose=False).model_proto.SerializeToString()
    return _session(model, inputs, times)


def torchscript(program, inputs, times=1):
    example, file = tuple(x.clone() for x in inputs), io.BytesIO()
    torch.onnx.export(program.source, example, file, dynamo=False)
    return _session(file.getvalue(), inputs, times)


def torch_compile(program, inputs, times=1):
    """Of the program's module, since Dynamo cannot follow an example's `eval`."""
    run = torch.compile(program.module(), options={"compile_threads": 1})
    with torch.no_grad():
        results = [run(*inputs) for _ in range(times)][-1]
    return results if isinstance(results, tuple) else [results]


def aot_inductor(program, inputs, times=1):
    package = torch._inductor.aoti_compile_and_package(program)
    run = torch._inductor.aoti_load_package(package)
    results = [run(*inputs) for _ in range(times)][-1]
    return results if isinstance(results, tuple) else [results]


def in_browser(program, inputs, times=1, *, provider):
    """By the calls that `runparity repro` writes, which import nothing of runparity."""
    import jinja2

    runner = {"provider": provider, "threads": 1, "release": WEB_RELEASE}
    runner["flags"] = ["--enable-unsafe-webgpu"]
    template = Path(__file__).parents[2] / "runners/onnxruntime/web.repro.py.in"
    exec(jinja2.Template(template.read_text()).render(runner=runner), names := {"torch": torch})
    run = names["build"](program)
    return [run(*inputs) for _ in range(times)][-1]


def openvino(program, inputs, times=1):
    sys.modules["openvino_telemetry"] = None
    import openvino as ov

    settings = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": 1}
    compiled = ov.compile_model(ov.convert_model(program), "CPU", settings)
    results = [compiled([x.numpy() for x in inputs]) for _ in range(times)][-1]
    return list(map(torch.tensor, results.to_tuple()))


def _narrowed(x):
    narrow = {torch.int64: torch.int32, torch.float64: torch.float32}
    return x.to(narrow.get(x.dtype, x.dtype)).numpy()


def _widened(arrays, program):
    declared = [node.meta["val"].dtype for node in program.graph.output_node().args[0]]
    outputs = zip(map(torch.tensor, arrays), declared, strict=True)
    return [y.to(dtype) if (y.itemsize, dtype.itemsize) == (4, 8) else y for y, dtype in outputs]


def coreai(program, inputs, times=1):
    from coreai.runtime import NDArray
    from coreai_torch import TorchConverter, get_decomp_table

    program = program.run_decompositions(get_decomp_table())
    converted = TorchConverter().add_exported_program(program).to_coreai()

    async def run(asset):
        async with asset.executable() as model:
            main = model.load_function("main")
            arrays = (NDArray(_narrowed(x)) for x in inputs)
            results = await main(dict(zip(main.desc.input_names, arrays, strict=True)))
            return _widened([results[name].numpy() for name in main.desc.output_names], program)

    with tempfile.TemporaryDirectory() as folder:
        return asyncio.run(run(converted.save_asset(Path(folder, "model.aimodel"))))


def litert(program, inputs, times=1):
    import litert_torch

    litert_torch.config.show_progress = False
    model = litert_torch.convert(program.module(), inputs)
    results = [model(*map(_narrowed, inputs)) for _ in range(times)][-1]
    return _widened(results if isinstance(results, tuple) else [results], program)


def tosa(program, inputs, times=1):
    import tosa_reference_model
    from executorch.backends.arm.tosa.compile_spec import TosaCompileSpec
    from executorch.backends.arm.tosa.partitioner import TOSAPartitioner
    from executorch.exir import EdgeCompileConfig, to_edge_transform_and_lower

    partitioner = TOSAPartitioner(TosaCompileSpec("TOSA-1.0+FP+INT"))
    config = EdgeCompileConfig(_check_ir_validity=False)
    edge = to_edge_transform_and_lower(program, partitioner=[partitioner], compile_config=config)
    graph = edge.exported_program().graph_module.lowered_module_0.processed_bytes
    results, status = tosa_reference_model.run(graph, [x.numpy() for x in inputs])
    assert status == tosa_reference_model.GraphStatus.TOSA_VALID, status
    return list(map(torch.tensor, results))


# The control would leave these with threads that no forked child could use. Each shares an import.
START_THREADS = {"openvino": "numpy", "coreai": "coreai_torch", "litert": "litert_torch"}

TOOLCHAINS = {
    "executorch": executorch_portable,
    "xnnpack": executorch_xnnpack,
    "iree": iree_cpu,
    "iree-o3": functools.partial(iree_cpu, flags=["--iree-opt-level=O3"]),
    "tvm": tvm_llvm,
    "tvm-fused": functools.partial(tvm_llvm, fused=True),
    "coreml": coreml,
    "coreml-traced": functools.partial(coreml, traced=True),
    "onnxruntime": onnxruntime,
    "onnx-kernels": onnxruntime,
    "torchscript": torchscript,
    "wasm": functools.partial(in_browser, provider="wasm"),
    "webgpu": functools.partial(in_browser, provider="webgpu"),
    "inductor": torch_compile,
    "aot-inductor": aot_inductor,
    "openvino": openvino,
    "coreai": coreai,
    "litert": litert,
    "tosa": tosa,
}
