"""Executes a .vmfb file in this process."""

from pathlib import Path

import iree.runtime as rt
import torch

from runparity import CannotExecute
from runparity.kit import DECLINES, explained, from_numpy, to_numpy, write_back

from ._artifact import MODULE, read_interface

_NO_DEVICE = ("HAL device `", "HAL driver", "INCOMPATIBLE")


class Instance:
    def __init__(self, folder: Path, driver: str) -> None:
        self._interface = read_interface(folder)
        try:
            config = rt.Config(device=rt.get_device(driver))
        except (RuntimeError, ValueError) as error:
            raise CannotExecute(f"IREE has no device {driver!r} here: {error}") from error
        self._device = config.device
        with explained(DECLINES):
            code = rt.VmModule.copy_buffer(config.vm_instance, (folder / MODULE).read_bytes())
            try:
                self._module = rt.load_vm_module(code, config)
            except (RuntimeError, ValueError) as error:
                if any(words in str(error) for words in _NO_DEVICE):
                    raise CannotExecute(f"the module is not built for {driver!r} here") from error
                raise

    def __call__(self, *inputs: torch.Tensor) -> list[torch.Tensor]:
        arrays = [to_numpy(tensor) for tensor in inputs]
        with explained(DECLINES):
            # Given NumPy arrays, the bindings would compute from copies that nobody sees again.
            buffers = [rt.asdevicearray(self._device, array) for array in arrays]
            result = self._module[self._interface.function](*buffers)
            results = result if isinstance(result, tuple | list) else (result,)
            outputs = [from_numpy(output.to_host()) for output in results]
            for tensor, buffer in zip(inputs, buffers, strict=True):
                if tensor.numel():
                    write_back(tensor, buffer.to_host())
        return [self._interface.restore_sign(*numbered) for numbered in enumerate(outputs)]
