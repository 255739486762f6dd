"""Shows PyTorch's defects on a CUDA GPU, without runparity: python benchmarks/findings/cuda.py

Each line has the CPU's answer and the GPU's. It exits with 1 if any two agree.
"""

import math
import sys

import torch
import torch.nn.functional as F

attend = F.scaled_dot_product_attention


def tf32(device):
    x = torch.full((8, 64, 16, 16), 1 + 2**-12, device=device)
    return F.conv2d(x, torch.ones(64, 64, 3, 3, device=device))[0, 0, 0, 0]


def convolution_of_infinity(device):
    x, weight = (torch.ones(shape).half().to(device) for shape in ((2, 4, 7, 9), (6, 4, 3, 3)))
    x[0, 0, 0, 0] = -math.inf
    x, weight = (each.contiguous(memory_format=torch.channels_last) for each in (x, weight))
    return F.conv2d(x, weight, padding=1)[0, 0, 0, 0]


def all_false_mask(device):
    query, key = (torch.ones(1, 1, n, 8).half().to(device) for n in (5, 7))
    return attend(query, key, key, torch.zeros(1, 1, 5, 7).bool().to(device)).max()


def lowest_bias(device):
    query, key = (torch.ones(1, 1, n, 8, device=device) for n in (5, 7))
    return attend(query, key, key, torch.full((1, 1, 5, 7), torch.finfo().min).to(device)).max()


def rms_norm_of_infinity(device):
    return F.rms_norm(torch.tensor([[math.inf, 1, 1, 1, 1]], device=device), (5,))[0, 1]


def half_cumsum(device):
    x = torch.rand(2, 5003, generator=torch.Generator().manual_seed(0)).add(0.5).half()
    exact = x.double().cumsum(1)
    return ((x.to(device).cumsum(1).cpu() - exact) / exact / 2**-10).abs().max().round(decimals=1)


def compiled(function, *values, dtype=torch.float32):
    def show(device):
        run = function if device == "cpu" else torch.compile(function)
        return run(*(torch.tensor(each, dtype=dtype, device=device) for each in values))

    return show


EXAMPLES = {
    "cuda-tf32": tf32,
    "cuda-convolution-drops-infinity": convolution_of_infinity,
    "cuda-attention-ignores-false-mask": all_false_mask,
    "cuda-attention-zeroes-lowest-bias": lowest_bias,
    "cuda-rms-norm-spreads-nan": rms_norm_of_infinity,
    "cuda-half-cumsum": half_cumsum,
    "triton-truncated-quotient": compiled(
        lambda x, y: x.div(y, rounding_mode="trunc"), [33], [33], dtype=torch.bfloat16
    ),
    "triton-unrounded-scalar": compiled(lambda x: x == 0.1, [0.1], dtype=torch.half),
    "triton-bucketize-nan": compiled(torch.bucketize, [math.nan], [0, 1, 2]),
    "triton-softshrink-nan": compiled(F.softshrink, [math.nan]),
    "triton-subnormals": compiled(torch.sinc, [1e-39]),
}

if __name__ == "__main__":
    answers = {name: (show("cpu").item(), show("cuda").item()) for name, show in EXAMPLES.items()}
    for name, pair in answers.items():
        print(name, *pair)
    sys.exit(any(repr(cpu) == repr(gpu) for cpu, gpu in answers.values()))
