"""Times `check` beside a bare export, compile and run of MiniLM on XNNPACK."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

REPEATS = 3
MODEL = """
import torch
from transformers import AutoModel, AutoTokenizer

NAME = "sentence-transformers/all-MiniLM-L6-v2"


class Encoder(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.model = AutoModel.from_pretrained(NAME)

    def forward(self, ids, mask):
        return self.model(input_ids=ids, attention_mask=mask).last_hidden_state


def minilm():
    text = "The quick brown fox jumps over the lazy dog."
    tokens = AutoTokenizer.from_pretrained(NAME)(text, return_tensors="pt")
    return Encoder().eval(), (tokens.input_ids, tokens.attention_mask)
"""
BARE = """
import torch
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.exir import to_edge_transform_and_lower
from executorch.runtime import Runtime
from net import minilm

model, inputs = minilm()
with torch.no_grad():
    program = torch.export.export(model, inputs)
    edge = to_edge_transform_and_lower(program, partitioner=[XnnpackPartitioner()])
    loaded = Runtime.get().load_program(edge.to_executorch().buffer)
    (output,) = loaded.load_method("forward").execute(inputs)
    torch.testing.assert_close(output, model(*inputs), atol=1e-3, rtol=0)
"""
CHECK = ["-m", "runparity", "check", "net.py:minilm", "--runner=executorch-xnnpack", "--no-cache"]
COMMANDS = {"bare": ["-c", BARE], "check": CHECK, "check --layers": [*CHECK, "--layers"]}


def seconds(arguments: list[str], folder: str) -> float:
    environment = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"}
    started = time.monotonic()
    done = subprocess.run(
        [sys.executable, *arguments], cwd=folder, env=environment, capture_output=True, text=True
    )
    if done.returncode:
        sys.exit(done.stdout + done.stderr)
    return time.monotonic() - started


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "net.py").write_text(MODEL)
        rounds = [[seconds(each, folder) for each in COMMANDS.values()] for _ in range(REPEATS)]
    medians = [statistics.median(times) for times in zip(*rounds, strict=True)]
    for name, median in zip(COMMANDS, medians, strict=True):
        print(f"{name:16}{median:6.1f} s{median / medians[0]:6.2f}x")
