"""Confirms the catalogue's examples with each toolchain's bare API, without runparity.

    python benchmarks/findings/confirm.py [TOOLCHAIN]... [-k TEXT]

litert and tosa run only when named, in an environment with that extra.
It prints PyTorch's answer and the toolchain's, and exits with 1 if a defect does not show.
"""

import argparse
import functools
import importlib.metadata
import os
import re
import signal
import sys
import traceback
from pathlib import Path

from packaging.version import Version
from page import toolchains

# Those on CUDA have a script of their own.
DEFECTS = {name: each["defect"] for name, each in toolchains().items() if name != "cuda"}
# Far beyond rounding, so that no verdict here rests on a tolerance.
RELATIVE_ERROR = {"torch.float64": 1e-9, "torch.float32": 1e-3, "torch.float16": 2e-2}


def quantised(x, scale, low=-128, high=127):
    import torch.ao.quantization.fx._decomposed

    return torch.ops.quantized_decomposed.quantize_per_tensor(x, scale, 0, low, high, torch.int8)


def dequantised(codes, scale, low=-128, high=127):
    import torch.ao.quantization.fx._decomposed

    operators = torch.ops.quantized_decomposed
    return operators.dequantize_per_tensor(codes, scale, 0, low, high, torch.int8)


def module_of(example):
    """In an example, `T`, `ramp`, `last` and `fill` make inputs, `K` and `W` weights, `B` state."""
    import torch

    def ramp(*shape, dtype=torch.float32):
        return torch.arange(1, torch.Size(shape).numel() + 1, dtype=dtype).reshape(shape)

    makers = {
        "T": lambda values, dtype=None: torch.tensor(values, dtype=dtype),
        "ramp": ramp,
        "last": lambda *shape: ramp(*shape).contiguous(memory_format=torch.channels_last),
        "fill": lambda shape, value, dtype=None: torch.full(shape, value, dtype=dtype),
    }
    names = {"torch": torch, "F": torch.nn.functional, "aten": torch.ops.aten}
    names |= {"nan": float("nan"), "inf": float("inf"), "f16": torch.half, "f64": torch.double}
    names |= {"u8": torch.uint8, "i8": torch.int8, "i32": torch.int32}
    names |= {"q": quantised, "dq": dequantised}
    names["qdq"] = lambda x, *grid: dequantised(quantised(x, *grid), *grid)
    inputs, weights, buffers = [], [], []

    def recording(make, made):
        return lambda *args, **kwargs: made.append(make(*args, **kwargs)) or made[-1].clone()

    class Example(torch.nn.Module):
        def forward(self, *tensors):
            given, held = iter(tensors), iter(self.weights)
            replayed = dict.fromkeys(makers, lambda *_, **__: next(given))
            state = self.buffers()
            replayed |= dict.fromkeys("KW", lambda *_: next(held)) | {"B": lambda _: next(state)}
            return eval(example, names | replayed)

    recorders = {name: recording(make, inputs) for name, make in makers.items()}
    recorders |= {"K": recording(makers["T"], weights), "B": recording(torch.tensor, buffers)}
    eval(example, names | recorders | {"W": recording(ramp, weights)})
    module = Example()
    module.weights = torch.nn.ParameterList(torch.nn.Parameter(w, False) for w in weights)
    for number, buffer in enumerate(buffers):
        module.register_buffer(f"buffer_{number}", buffer)
    return module, tuple(inputs)


def observe(run, example, exact=False, overwrites=False):
    """Return what PyTorch gives, what the toolchain gives, and whether they differ."""
    import torch

    module, inputs = module_of(example)
    program, times = torch.export.export(module_of(example)[0], inputs), 1 + ("B(" in example)
    program.source = module_of(example)[0]
    expected = [module(*inputs) for _ in range(times)][-1]
    expected, first = expected[-1] if isinstance(expected, tuple) else expected, inputs[0].clone()
    *_, actual = run(program, inputs, times)
    if overwrites:
        expected, actual = first, inputs[0]
    if actual.dtype != expected.dtype:
        return *(f"{spell(t)} ({str(t.dtype)[6:]})" for t in (expected, actual)), True
    if actual.shape != expected.shape:
        return f"shape {list(expected.shape)}", f"shape {list(actual.shape)}", True
    if exact or not expected.is_floating_point():
        return spell(expected, 9), spell(actual, 9), not actual.equal(expected)
    rtol = RELATIVE_ERROR[str(expected.dtype)]
    digits = 12 if expected.dtype == torch.float64 else 4
    is_close = torch.allclose(actual, expected, rtol, 0, equal_nan=True)
    return spell(expected, digits), spell(actual, digits), not is_close


def spell(tensor, digits=4):
    values = tensor.flatten().tolist()
    shown = [f"{v:.{digits}g}" if isinstance(v, float) else str(v) for v in values[:6]]
    return ", ".join(shown + ["..."] * (len(values) > 6))


def in_child(succeeds):
    """Return the exit status of a process that calls the function: 0 if it returns true."""
    if (child := os.fork()) == 0:
        status = 1
        try:
            status = int(not succeeds())
        except Exception:
            traceback.print_exc()
        finally:
            sys.stdout.flush()
            os._exit(status)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def confirm(run, defect):
    """Print one row. A child does the work, since some defects kill the process."""
    row, check = f"| {defect['id']} |", defect.get("check")

    def shows():
        try:
            expected, actual, differs = observe(
                run, defect["example"], check == "exact", check == "overwrites"
            )
        except Exception as error:
            # A compiler that is a subprocess dies out of sight.
            code = re.search(r"Error code: -(\d+)", str(error))
            differs = check == ("crash" if code else "error")
            said = f"{type(error).__name__}: {error}".partition("\n")[0][:200]
            expected, actual = "", signal.Signals(int(code[1])).name if code else said
        print(f"{row} {expected} | {actual}{'' if differs else ' **(not shown)**'} |")
        return differs

    status = in_child(shows)
    if status < 0:
        print(f"{row} | {signal.Signals(-status).name} |", flush=True)
    return status == 0 or (status < 0 and check == "crash")


def is_in_installed_release(toolchain, defect):
    """Only these toolchains' defects were looked for in more than one release."""
    packages = {"executorch": "executorch", "xnnpack": "executorch", "onnx-kernels": "onnxruntime"}
    if toolchain not in packages:
        return True
    installed = Version(importlib.metadata.version(packages[toolchain]))
    is_fixed = "fixed_in" in defect and installed >= Version(defect["fixed_in"])
    return installed >= Version(defect["releases"][0]) and not is_fixed


def confirm_all(toolchain, keyword, from_module):
    from toolchains import START_THREADS, TOOLCHAINS

    run = TOOLCHAINS[toolchain]
    if from_module:
        run = functools.partial(run, from_module=True)

    # The control: the same calls agree with PyTorch elsewhere. Children inherit its imports.
    def agrees():
        return not observe(run, "T([1.5, -2.0]) * T([3.0, 0.25])")[-1]

    if toolchain in START_THREADS:
        importlib.import_module(START_THREADS[toolchain])
    if not (in_child(agrees) == 0 if toolchain in START_THREADS else agrees()):
        raise RuntimeError(f"{toolchain} is wrong on the control, so these calls prove nothing.")
    features = Path("/proc/cpuinfo").read_text() if sys.platform == "linux" else ""
    chosen = [
        defect
        for defect in DEFECTS[toolchain]
        if "example" in defect
        and defect.get("needs", "") in features
        and is_in_installed_release(toolchain, defect)
        and re.search(keyword, defect["id"] + defect["example"])
    ]
    shown = [confirm(run, defect) for defect in chosen]
    print(f"{toolchain}: {sum(shown)} of {len(shown)} confirmed.")
    return all(shown)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("toolchains", nargs="*", metavar="TOOLCHAIN", help=", ".join(DEFECTS))
    parser.add_argument("-k", default="", metavar="PATTERN", help="Only the defects that match.")
    parser.add_argument(
        "--from-module", action="store_true", help="iree, by aot.export(module, args)."
    )
    arguments = parser.parse_args()
    usual = [name for name in DEFECTS if name not in ("litert", "tosa")]
    names = ["iree"] if arguments.from_module else arguments.toolchains or usual
    if strangers := [name for name in names if name not in DEFECTS]:
        parser.error(f"unknown toolchain {strangers[0]}. Choose from: {', '.join(DEFECTS)}.")
    # A child that is forked after threads have started would hang.
    os.environ.update(OMP_NUM_THREADS="1", TVM_NUM_THREADS="1")
    # Paid once, for all the toolchains' processes.
    observe(lambda program, inputs, _: [program.module()(*inputs)], "T([1.0]) + 1")
    options = arguments.k, arguments.from_module
    statuses = [in_child(lambda name=name: confirm_all(name, *options)) for name in names]
    return int(any(statuses))


if __name__ == "__main__":
    sys.exit(main())
