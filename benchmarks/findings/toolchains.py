"""Each toolchain's documented calls: an exported program and its inputs in, outputs out.

Imports are inside the functions, since a process loads only its own toolchain.
"""

import io

import numpy as np
import torch

IREE_FLAGS = [
    "--iree-hal-target-device=local",
    "--iree-hal-local-target-device-backends=llvm-cpu",
    "--iree-llvmcpu-target-cpu=host",
    "--iree-input-demote-f64-to-f32=false",
    "--mlir-disable-threading",
]


def executorch_portable(program, inputs, partitioners=()):
    from executorch.exir import to_edge_transform_and_lower
    from executorch.runtime import Runtime

    edge = to_edge_transform_and_lower(program, partitioner=list(partitioners))
    buffer = edge.to_executorch().buffer
    loaded = Runtime.get().load_program(buffer)
    return loaded.load_method("forward").execute(inputs)


def executorch_xnnpack(program, inputs):
    from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner

    return executorch_portable(program, inputs, [XnnpackPartitioner()])


def iree_cpu(program, inputs, *, from_module=False):
    """Turbine decomposes some operators of a module, and none of an exported program."""
    import iree.compiler
    import iree.runtime
    from iree.turbine import aot

    code = io.BytesIO()
    exported = aot.export(program.module(), args=inputs) if from_module else aot.export(program)
    exported.mlir_module.write_bytecode(code)
    binary = iree.compiler.compile_str(code.getvalue(), extra_args=IREE_FLAGS)
    config = iree.runtime.Config("local-sync")
    module = iree.runtime.VmModule.copy_buffer(config.vm_instance, binary)
    arrays = [iree.runtime.asdevicearray(config.device, x.numpy()) for x in inputs]
    result = iree.runtime.load_vm_module(module, config).main(*arrays)
    for x, array in zip(inputs, arrays, strict=True):
        x.numpy()[...] = array.to_host()
    return [torch.tensor(y.to_host()) for y in (result if isinstance(result, tuple) else [result])]


def tvm_llvm(program, inputs):
    import tvm
    from tvm.relax.frontend.torch import from_exported_program

    built = tvm.compile(from_exported_program(program), target="llvm")
    main = tvm.relax.VirtualMachine(built, tvm.cpu())["main"]
    outputs = main(*(tvm.runtime.tensor(x.contiguous().numpy()) for x in inputs))
    return [torch.from_numpy(y.numpy()) for y in outputs]


def coreml(program, inputs):
    """Core ML predicts only on macOS. This is coremltools' own folding of the converted program."""
    import coremltools as ct
    from coremltools.converters.mil.mil import Builder, Function, types

    model = ct.convert(
        program.run_decompositions({}),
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
            made = getattr(Builder, op.op_type)(**{k: value(v) for k, v in op.inputs.items()})
            for var, result in zip(op.outputs, np.atleast_1d(made), strict=True):
                if result.val is None:
                    raise NotImplementedError(f"coremltools does not fold {op.op_type}")
                known[var] = result.val
    return [torch.tensor(typed(value(var), var)) for var in main.outputs]


TOOLCHAINS = {
    "executorch": executorch_portable,
    "xnnpack": executorch_xnnpack,
    "iree": iree_cpu,
    "tvm": tvm_llvm,
    "coreml": coreml,
}
