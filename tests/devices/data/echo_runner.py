"""A runner with no toolchain, whose program on the device is a script."""

from pathlib import Path

from runparity.runners.devices import Device, Remote, Tool

import runparity


class Echo(runparity.Runner):
    """It returns its input, after a trip to the device. The first element picks a fault."""

    name = "echo"
    isolated = True

    def attach(self, device):
        files = {"echo": Path(__file__).with_name("echo.sh")}
        self.remote = Remote(Device(**device), lambda machine: Tool("./echo", machine, files, []))

    def hardware(self):
        return self.remote.hardware

    def compile(self, program, folder):
        pass

    def load(self, folder):
        import torch

        def run(x):
            result = self.remote.run([str(int(x[0]))], send={"x": x.numpy().tobytes()})
            if result.status:
                raise RuntimeError(result.stderr)
            return [torch.frombuffer(bytearray(result.files["y"]), dtype=x.dtype)]

        return run

    def close(self):
        self.remote.close()
