"""A second module that calls the program, so that its state carries over and its inputs return.

iree-run-module calls one function once, and writes only its results. The module under test stays
as it was compiled.
"""

import functools
import subprocess

from iree.compiler.tools.binaries import find_tool

from runparity import CannotExecute

FUNCTION = "replay"
_VIEW = "!hal.buffer_view"


@functools.cache
def replaying_module(function: str, calls: int, inputs: int, outputs: int) -> bytes:
    """It takes the inputs of every call, and returns the last one's outputs and then its inputs."""
    takes, gives = (", ".join([_VIEW] * count) for count in (inputs, outputs))
    parameters = ", ".join(f"%in{n}: {_VIEW}" for n in range(calls * inputs))
    returns = ", ".join([_VIEW] * (outputs + inputs))
    lines = [
        "module @calls {",
        f"func.func private @module.{function}({takes}) -> ({gives})",
        f"func.func @{FUNCTION}({parameters}) -> ({returns}) {{",
    ]
    for call in range(calls):
        arguments = ", ".join(f"%in{call * inputs + n}" for n in range(inputs))
        lines.append(
            f"%out{call}:{outputs} = func.call @module.{function}({arguments})"
            f" : ({takes}) -> ({gives})"
        )
    results = [f"%out{calls - 1}#{n}" for n in range(outputs)]
    results += [f"%in{(calls - 1) * inputs + n}" for n in range(inputs)]
    lines += [f"return {', '.join(results)} : {returns}", "}}"]
    flags = ["--iree-execution-model=host-only", "--mlir-disable-threading"]
    command = [find_tool("iree-compile"), "-", *flags]
    source = "\n".join(lines).encode()
    built = subprocess.run(command, input=source, stdout=subprocess.PIPE, check=False)
    if built.returncode:
        raise CannotExecute("the module that calls the program does not compile")
    return built.stdout
