"""Confirms with ONNX Runtime's bare API that ScatterND loses updates on two threads.

    python benchmarks/findings/races.py

It needs two free cores, and exits with 1 unless two threads lose some and one loses none.
"""

import os
import sys

import torch


class Adding(torch.nn.Module):
    def forward(self, x, places, updates):
        return x.index_put([places], updates, accumulate=True)


def wrong_calls(model, inputs, threads):
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(model, options)
    feed = {port.name: x.numpy() for port, x in zip(session.get_inputs(), inputs, strict=True)}
    count = sum(session.run(None, feed)[0].sum() != inputs[2].numel() for _ in range(100))
    print(f"{threads} thread(s): {count} of 100 calls lose updates")
    return count


if __name__ == "__main__":
    inputs = torch.zeros(7, 512), torch.arange(4099) % 7, torch.ones(4099, 512)
    model = torch.onnx.export(
        Adding().eval(), inputs, verbose=False
    ).model_proto.SerializeToString()
    sys.exit(bool(wrong_calls(model, inputs, 1) or not wrong_calls(model, inputs, 2)))
