"""Executes a .vmfb file in this process."""

from pathlib import Path
from typing import Any

import iree.runtime as rt
import torch

from runparity import CannotExecute
from runparity.kit import DECLINES, explained, from_numpy, to_numpy, write_back

from ._artifact import MODULE, WEIGHTS, read_interface

_NO_DEVICE = ("HAL device `", "HAL driver", "INCOMPATIBLE")


def load_module(
    data: bytes, weights: Path | None, driver: str, sink: Any = None
) -> tuple[Any, Any]:
    """The device, and the module on it. `sink` gets the tensors that the module traces."""
    # Without a number, local-task takes every core.
    if (threads := torch.get_num_threads()) > 1:
        rt.flags.parse_flags(f"--task_topology_group_count={threads}")
    try:
        config = rt.Config(device=rt.get_device(driver))
    except (RuntimeError, ValueError) as error:
        raise CannotExecute(f"IREE has no device {driver!r} here: {error}") from error
    if sink:
        hal = rt.create_hal_module(config.vm_instance, config.device, debug_sink=sink)
        config.default_vm_modules = (hal,)
    with explained(DECLINES):
        code = rt.VmModule.copy_buffer(config.vm_instance, data)
        modules = [_parameters(config, weights), code] if weights else [code]
        try:
            return config.device, rt.load_vm_modules(*modules, config=config)[-1]
        except (RuntimeError, ValueError) as error:
            if any(words in str(error) for words in _NO_DEVICE):
                raise CannotExecute(f"the module is not built for {driver!r} here") from error
            raise


def _parameters(config: Any, weights: Path) -> Any:
    index = rt.ParameterIndex()
    index.load(str(weights))
    # Turbine's scope, and that of IREE's own tools.
    providers = [index.create_provider(scope=scope) for scope in ("model", "")]
    return rt.create_io_parameters_module(config.vm_instance, *providers)


class Instance:
    def __init__(self, folder: Path, driver: str, sink: Any = None) -> None:
        self._interface = read_interface(folder)
        weights = next(folder.glob(f"{WEIGHTS}.*"), None)
        data = (folder / MODULE).read_bytes()
        self._device, self._module = load_module(data, weights, driver, sink)

    def __call__(self, *inputs: torch.Tensor) -> list[torch.Tensor]:
        arrays = [to_numpy(tensor) for tensor in inputs]
        with explained(DECLINES):
            # Given NumPy arrays, the bindings would compute from copies that nobody sees again.
            buffers = [rt.asdevicearray(self._device, array) for array in arrays]
            try:
                result = self._module[self._interface.function](*buffers)
            except (RuntimeError, ValueError) as error:
                self._interface.refuse_misfit(str(error))
                raise
            results = result if isinstance(result, tuple | list) else (result,)
            outputs = [from_numpy(output.to_host()) for output in results]
            for tensor, buffer in zip(inputs, buffers, strict=True):
                if tensor.numel():
                    write_back(tensor, buffer.to_host())
        return [self._interface.restore_sign(*numbered) for numbered in enumerate(outputs)]
