"""A graph that holds none of its owner's weights and samples."""

import functools
import math
from dataclasses import replace

import torch

from runparity._graph.graph import Graph, Origin


def with_drawn_values(graph: Graph, seed: int) -> Graph:
    """Its samples lose their names, and its steps their places in the source.

    With an even seed floats have a normal distribution. With an odd one they cover every binade.
    """
    generator = torch.Generator().manual_seed(seed)
    drawn = graph.changed(functools.partial(_drawn, generator, seed % 2 == 1))
    return replace(
        drawn,
        steps=tuple(replace(step, origin=Origin()) for step in graph.steps),
        samples=tuple(s._replace(name=f"drawn_{n}") for n, s in enumerate(drawn.samples, 1)),
    )


def _drawn(generator: torch.Generator, is_wide: bool, _: str, real: torch.Tensor) -> torch.Tensor:
    if type(real) is not torch.Tensor:
        return real  # No file can hold it.
    parts = torch.view_as_real(real.resolve_conj()) if real.is_complex() else real
    flat = parts.detach().flatten()
    flat = flat.double() if flat.is_floating_point() else flat.long()
    if (flat == 0).all() or (flat == 1).all():
        return real
    if flat.is_floating_point():
        values = _floats(flat, torch.finfo(parts.dtype).max, is_wide, generator)
    else:
        # An index must stay in range, so the ends are not rounded.
        end = min(max(int(flat.max()), 0) + 1, torch.iinfo(torch.int64).max)
        values = torch.randint(min(int(flat.min()), 0), end, flat.shape, generator=generator)
    values = values.view(parts.shape)
    return torch.empty_like(real).copy_(
        torch.view_as_complex(values) if real.is_complex() else values
    )


def _floats(
    real: torch.Tensor, limit: float, is_wide: bool, generator: torch.Generator
) -> torch.Tensor:
    """Of the real ones' signs and binades. Their zeros, NaN and infinities move to other places."""
    is_special = ~real.isfinite() | (real == 0)
    usual = real[~is_special]
    values = torch.empty_like(usual).normal_(generator=generator)
    if len(usual):
        powers = usual.abs().log2().floor()
        least, typical, most = float(powers.min()), float(powers.median()), float(powers.max())
        if is_wide:
            sizes = torch.empty_like(usual).uniform_(least, most + 1, generator=generator).exp2()
        else:
            sizes = values.abs() * 2 * 2.0**typical
        has_both_signs = usual.min() < 0 < usual.max()
        sizes = sizes.clamp(max=min(2 * math.ldexp(1, int(most)), limit))
        values = sizes.copysign(values if has_both_signs else usual)
    return torch.cat([values, real[is_special]])[torch.randperm(len(real), generator=generator)]
