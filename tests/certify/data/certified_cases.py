"""Each row has an operator of its own, by which the faulty runner knows it."""

import math

import torch

from runparity import Case, Previous, Rng, Sweep, Tolerance, Vector, case


@case(params={op: {"op": op} for op in ("sin", "cos", "tanh", "neg", "abs", "exp", "atan")})
def unary(op):
    x = Rng().normal(3, 7)
    return Case(getattr(torch, op), [Vector("ordinary", x), Vector("tiny", x / 64)])


@case
def zeros():
    return torch.relu, (-torch.ones(64),)


@case
def halve():
    vectors = [Vector("ordinary", Rng().normal(4)), Vector("tiny", torch.full((4,), 2.0**-130))]
    return Case(lambda x: x * 0.5, vectors)


@case
def fed_back():
    rng = Rng()
    calls = [(rng.normal(5), rng.normal(5)), (rng.normal(5), Previous(0))]
    return Case(torch.sub, [Vector("two_calls", calls=calls)])


# Programs that are awkward to store.


@case
def unusual_arguments():
    def compute(x):
        masked = x.masked_fill(x < 0, -math.inf).to(torch.float64)
        return torch.view_as_complex(masked[..., :2].contiguous()), x[:0], x.sum() * 2j, x.max(1)

    return compute, (Rng().normal(1, 3, 2, 4).contiguous(memory_format=torch.channels_last),)


@case
def branching():
    def choose(x):
        return torch.cond(x.sum() > 0, lambda x: x.sin(), lambda x: x.cos(), (x,))

    return Case(choose, [Vector("up", torch.ones(3)), Vector("down", -torch.ones(3))])


@case
def any_length():
    vectors = [Vector(f"n{n}", Rng().normal(n)) for n in (4, 9)]
    shapes = ({0: torch.export.Dim("n", max=16)},)
    tolerance = Tolerance("The author's own.", atol=1e-3)
    return Case(lambda x: x.new_ones(x.shape[0] * 2), vectors, shapes, tolerance)


@case
def hidden_state():
    class Counter(torch.nn.Module):
        calls = 0

        def forward(self, x):
            self.calls += 1
            return x * self.calls

    return Case(Counter(), [Vector("twice", calls=[torch.ones(2), torch.ones(2)])])


@case
def running_statistics():
    """PyTorch itself changes the last two inputs, and does not say so."""

    def normalise(x, mean, variance):
        return torch.nn.functional.batch_norm(x, mean, variance, training=True)

    return normalise, (Rng().normal(8, 3), torch.zeros(3), torch.ones(3))


@case(dtypes=["float16"])
def swept(dtype):
    return torch.atan, Sweep(dtype)


@case
def swept_in_blocks():
    return torch.atan, Sweep(lambda: [torch.tensor([1.0, 2.0]), torch.tensor([3.0, 4.0])])


@case
def quantised():
    import torch.ao.quantization.fx._decomposed

    operators, grid = torch.ops.quantized_decomposed, (2**-5, 3, -128, 127, torch.int8)

    def compute(x):
        return operators.dequantize_per_tensor(operators.quantize_per_tensor(x, *grid), *grid)

    return compute, (Rng().normal(40),)
