"""What looking inside adds to `runparity check`. Run it as `python -m inside.cost FILE ...`.

Each file is one that `python -m inside --keep` wrote. Without files, it measures memory by depth.
"""

import os
import sys
import tempfile
import warnings
from pathlib import Path

import torch
from speed.measure import measure
from torch import nn

from inside.files import onnx_float32
from inside.models import MODELS

# A lossy file is always looked into, so the plain check has that analysis taken out.
_CHECK = """
import resource, sys
from runparity._cli.main import main
from runparity._inside.analysis import FileLayers
if "--layers" not in sys.argv:
    FileLayers.conclude = lambda self, outcome: None
try:
    main()
finally:
    print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss // 1024)
"""


def deep(depth):
    """Its inner tensors take 16 MiB for each level, and its weights next to nothing."""
    torch.manual_seed(0)
    levels = (nn.Sequential(nn.Conv2d(8, 8, 3, padding=1), nn.Tanh()) for _ in range(depth))
    return nn.Sequential(*levels).eval(), [(torch.randn(1, 8, 512, 512),)]


def chosen():
    name = os.environ["MODEL"]
    model, calls = deep(int(name)) if name.isdigit() else MODELS[name]()
    return model, calls[0]


def compare(model, path):
    with tempfile.TemporaryDirectory() as folder:
        environment = {"MODEL": model, "PYTHONPATH": str(Path(__file__).parents[1])}
        check = [sys.executable, "-c", _CHECK, "check", f"{__file__}:chosen", f"--artifact={path}"]
        plain, looking = (
            measure([*check, "--no-cache", *more], {**os.environ, **environment}, Path(folder))
            for more in ([], ["--layers"])
        )
    assert "were paired" in looking.output, looking.output
    peaks = " and ".join(cost.output.split()[-1] for cost in (plain, looking))
    times = f"{plain.cpu:.0f} and {looking.cpu:.0f} CPU s ({looking.cpu / plain.cpu:.2f} times)"
    print(f"{path.name}: {times}; the largest process had {peaks} MiB", flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for file in map(Path, sys.argv[1:]):
        compare(file.name.partition("-")[0], file.resolve())
    for depth in () if sys.argv[1:] else (16, 64):
        with tempfile.TemporaryDirectory() as spare:
            onnx_float32(*deep(depth), file := Path(spare, f"{depth}-levels.onnx"))
            compare(str(depth), file)
