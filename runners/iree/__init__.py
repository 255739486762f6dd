"""IREE, through its PyTorch importer."""

from __future__ import annotations

import io
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from runparity import Runner

if TYPE_CHECKING:
    import torch

MODULE = "model.vmfb"


class IreeCpu(Runner):
    name = "iree-cpu"
    packages = ("iree-base-compiler", "iree-base-runtime", "iree-turbine")
    install_hint = "pip install 'runparity[iree]'"
    recipes = ("as-exported", "decomposed")
    packs = True
    flushes_subnormals = True

    def preload(self) -> None:
        import iree.runtime
        import iree.turbine.aot  # noqa: F401

    def compile(self, program: torch.export.ExportedProgram, folder: Path) -> None:
        from iree.compiler import compile_str
        from iree.turbine import aot

        from .._programs import mutates

        if self.recipe == "decomposed":
            program = program.run_decompositions()
        elif mutates(program):
            program = program.run_decompositions({})
        code = io.BytesIO()
        aot.export(program).mlir_module.write_bytecode(code)
        flags = [
            "--iree-hal-target-device=local",
            "--iree-hal-local-target-device-backends=llvm-cpu",
            "--iree-llvmcpu-target-cpu=host",
            "--iree-input-demote-f64-to-f32=false",
        ]
        (folder / MODULE).write_bytes(compile_str(code.getvalue(), extra_args=flags))

    def load(self, folder: Path) -> Callable[..., Sequence[torch.Tensor]]:
        import iree.runtime as rt

        from .._arrays import from_numpy, to_numpy

        config = rt.Config("local-sync")
        code = rt.VmModule.copy_buffer(config.vm_instance, (folder / MODULE).read_bytes())
        module = rt.load_vm_module(code, config)

        def run(*inputs: torch.Tensor) -> list[torch.Tensor]:
            result = module.main(*map(to_numpy, inputs))
            outputs = result if isinstance(result, tuple) else (result,)
            return [from_numpy(output.to_host()) for output in outputs]

        return run
