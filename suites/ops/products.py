"""Matrix products, distances and Fourier transforms."""

import math

import torch
import torch.nn.functional as F

from ._data import Data
from ._dtypes import ALL_FLOATS, BF16, F16, F32, F64, FLOATS, I32, I64
from ._operands import NON_FINITE, Uniform, Weight
from ._rows import Family

row = Family("products")

LEFT, RIGHT = Data(5, 37), Uniform(37, 19)
BATCH, BATCH_RIGHT = Data(3, 5, 19), Uniform(3, 19, 7)
# Products of one sign, whose sum stays within float16 even in the huge vector.
LONG = Data(2, 4099, mean=1, std=0.5, also=["constant"])
POINTS = Data(5, 7, also=["offset"])
SHORT = Data(5, 7, also=["minute", "zeros"])

row("mm", torch.mm, LEFT, RIGHT, on=ALL_FLOATS + I64)
row("mm_int32", torch.mm, Uniform(5, 37, low=-7000, high=7000), Uniform(37, 3, high=7000), on=I32)
row("mm_weight", torch.mm, LEFT, Weight(37, 19), on=F32 + F16)
row("mm_long", torch.mm, LONG, Uniform(4099, 3, low=0, high=2**-4), on=FLOATS)
row("mm_many_tiles", torch.mm, Data(67, 131), Uniform(131, 35))
row("mm_transposed", lambda x, y: x.t() @ y.t(), Data(37, 5), Uniform(19, 37))
row("mm_empty_inner", torch.mm, Data(5, 0), Uniform(0, 3))
row("bmm", torch.bmm, BATCH, BATCH_RIGHT, on=ALL_FLOATS + I64)
row(
    "bmm_long",
    torch.bmm,
    Data(2, 1, 4099, mean=1),
    Uniform(2, 4099, 3, low=0, high=2**-4),
    on=F16 + BF16,
)
row("matmul_broadcast", torch.matmul, Data(2, 1, 5, 19), BATCH_RIGHT, on=F32 + F16)
row("matmul_vector_matrix", torch.matmul, Data(19), BATCH_RIGHT)
row("mv", torch.mv, LEFT, Uniform(37))
row("dot", torch.dot, Data(37), Uniform(37), on=F32 + F16)
row("outer", torch.outer, Data(5), Uniform(7))
row("cross", torch.linalg.cross, Data(5, 3), Uniform(5, 3))
row("einsum", torch.einsum, "bqhd,bkhd->bhqk", Data(2, 3, 2, 7), Uniform(2, 5, 2, 7))
row("einsum_diagonal", torch.einsum, "...ii->...i", Data(2, 5, 5))
row("tensordot", torch.tensordot, BATCH, Uniform(19, 2, 3), ([0, 2], [2, 0]))

row("addmm", torch.addmm, Uniform(19), LEFT, RIGHT, on=ALL_FLOATS)
row("addmm_scaled", torch.addmm, Uniform(5, 1), LEFT, RIGHT, beta=-2, alpha=3, on=F32 + I64)
row("addmm_scaled_weights", torch.addmm, Weight(19), LEFT, Weight(37, 19), beta=0.5, alpha=-2)
# With beta=0, NaN and infinity in the first operand are promised not to spread.
row("addmm_beta_0", torch.addmm, Data(5, 19), Uniform(5, 37), RIGHT, beta=0)
row("baddbmm", torch.baddbmm, Uniform(5, 7), BATCH, BATCH_RIGHT, beta=0.5, alpha=-2)
row("baddbmm_beta_0", torch.baddbmm, Data(3, 5, 7), Uniform(3, 5, 19), BATCH_RIGHT, beta=0)
row("addmv", torch.addmv, Uniform(5), LEFT, Uniform(37), beta=0.5, alpha=-2)
row("linear", F.linear, Data(2, 5, 37), Weight(19, 37), Weight(19), on=ALL_FLOATS)
row("linear_no_bias", F.linear, LEFT, Weight(19, 37), on=FLOATS)
row("linear_vector", F.linear, Data(37), Weight(1, 37), Weight(1))
row("linear_given_weights", F.linear, LEFT, Uniform(19, 37), Uniform(19))
row("linear_long", F.linear, LONG, Weight(3, 4099, low=0, high=2**-4), on=FLOATS)
row("linear_empty_batch", F.linear, Data(0, 37), Weight(19, 37), Weight(19))
row("linear_then_relu", lambda x, w: F.linear(x, w).relu(), LEFT, Weight(19, 37))

DIRECT = "donot_use_mm_for_euclid_dist"
row("cdist", torch.cdist, POINTS, Data(4, 7, also=["offset"]), compute_mode=DIRECT, on=F32 + F64)
row("cdist_1", torch.cdist, Data(2, 5, 7), Uniform(1, 4, 7), 1)
row("cdist_by_product", torch.cdist, Data(26, 7), Uniform(4, 7), skip=NON_FINITE)
row("cdist_3", torch.cdist, POINTS, Uniform(4, 7), 3)
row("cdist_infinity", torch.cdist, POINTS, Uniform(4, 7), math.inf, skip=["nan"])
row("pdist", F.pdist, POINTS)
row("pdist_1", F.pdist, POINTS, 1)
row("pairwise_distance", F.pairwise_distance, POINTS, POINTS, eps=1e-3)
row("cosine_similarity", F.cosine_similarity, SHORT, Uniform(5, 7), on=F32 + BF16)
row("normalize", F.normalize, SHORT, dim=-1, on=F32 + BF16)
row("normalize_1", F.normalize, SHORT, 1, 0, 2**-8, on=F32 + F16)


def rfft(x: torch.Tensor, dim: tuple[int, ...], norm: str) -> torch.Tensor:
    return torch.view_as_real(torch.fft.rfftn(x, dim=dim, norm=norm))


def irfft(x: torch.Tensor, n: int, norm: str) -> torch.Tensor:
    signal: torch.Tensor = torch.fft.irfft(torch.view_as_complex(x), n, norm=norm)
    return signal


# Which outputs an infinity or a NaN reaches depends on the butterflies.
row("rfft", rfft, Data(3, 16), (-1,), "backward", on=F32 + F64, skip=NON_FINITE)
row("rfft_2d_ragged", rfft, Data(2, 6, 15), (1, 2), "ortho", skip=NON_FINITE)
row("fft_of_reals", lambda x: torch.view_as_real(torch.fft.fft(x)), Data(3, 10), skip=NON_FINITE)
row("irfft", irfft, Data(3, 9, 2), 16, "backward", skip=NON_FINITE)
row("irfft_odd", irfft, Data(3, 8, 2), 15, "forward", skip=NON_FINITE)
