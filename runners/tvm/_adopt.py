"""Reads a library that somebody else built."""

from runparity import Artifact, CannotExecute, Contents, Misfit, Port

from ._runtime import open_machine, read_weights


def read(artifact: Artifact, device: str) -> Contents:
    try:
        machine = open_machine(artifact.path, device)
    except CannotExecute as error:
        raise Misfit(f"{error}. Name a runner with that device, such as tvm-aarch64.") from None
    method = artifact.method or "main"
    try:
        count = machine.module["get_function_arity"](method)
    except (ValueError, RuntimeError):
        name = artifact.path.name
        raise Misfit(f"it has no function {method}. Name one, as in {name}:prefill.") from None
    names = [str(machine.module["get_function_param_name"](method, i)) for i in range(count)]
    held = len(read_weights(artifact.weights)) if artifact.weights else 0
    if held > count:
        raise Misfit(f"it takes {count} tensors, and its file of weights alone holds {held}.")
    inputs = [Port(name) for name in names[: count - held]]
    # A library records neither its outputs nor the CPU that it was built for.
    return Contents(method, inputs, None, artifact.weights, cpu_features=None)
