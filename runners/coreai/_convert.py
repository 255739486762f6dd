"""From an exported program to a Core AI asset."""

import functools
import re
from pathlib import Path

from coreai_torch import TorchConverter, get_decomp_table
from torch.export import ExportedProgram

from runparity.kit import explained, failure, label, origins, programs

from ._runtime import ASSET, describe_call

_LACKING = re.compile(r"(?:unsupported ATen|non-decomposed) ops: (.+?)\. ")


@functools.cache
def decompositions() -> programs.Decompositions:
    return dict(get_decomp_table().materialize())


def convert(program: ExportedProgram, folder: Path) -> list[str]:
    """Write the asset into folder. Return notes on what that took."""
    label(programs.calls(program.graph_module))
    with explained():
        table = {**decompositions(), **programs.quantisation_decompositions(program)}
        decomposed = programs.decompose(program, table)
        describe_call(folder, decomposed, "main")
        try:
            converter = TorchConverter().add_exported_program(decomposed)
        except ValueError as error:
            if found := _LACKING.search(str(error)):
                raise _refusal(decomposed, found[1]) from error
            raise
        converter.to_coreai().save_asset(folder / ASSET)
    return programs.quantisation_notes(program, decomposed)


def _refusal(program: ExportedProgram, listed: str) -> Exception:
    nodes = (n for n in programs.calls(program.graph_module) if str(n.target) in listed.split(", "))
    return failure(f"no lowering for {listed}", refused=True, nodes=origins(nodes))
