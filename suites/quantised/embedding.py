"""Embedding tables."""

from torch import nn

from ._inputs import Tokens
from ._lossless import INT4_GRID, INT8_GRID
from ._rows import Family
from ._torchao import W4, W8, W8_GROUP

row = Family("embedding")

FLOWS = (W8, W8_GROUP, W4, INT8_GRID, INT4_GRID)

row("embedding", lambda: nn.Embedding(37, 64), Tokens(19, 37), by=FLOWS, of="embedding")
