"""What every format says of a quantised or narrowed model's figures, and of a model's layers."""

import math

from runparity import Cell, VectorResult

NAMES = ("quantising", "runtime", "delivered")
FIELDS = tuple(f"{name}_db" for name in NAMES)
MEANING = (
    "Quantising is the float model against the reference, runtime is the reference against the "
    "runtime, and delivered is the float model against the runtime."
)


def figures(vector: VectorResult | None) -> list[float | None]:
    """In the order of `NAMES`."""
    accuracy = vector.accuracy if vector else None
    return [getattr(accuracy, field) if accuracy else None for field in FIELDS]


def has_figures(vector: VectorResult | None) -> bool:
    return any(figure is not None for figure in figures(vector))


def decibels(figure: float | None) -> str:
    if figure is None:
        return ""
    return "exact" if figure == math.inf else f"{figure:.1f} dB"


def nearness(vector: VectorResult | None) -> str:
    return vector.accuracy.nearness if vector and vector.accuracy else ""


def first_wrong_layer(cell: Cell) -> str | None:
    return next((layer.name for layer in cell.layers if layer.status == "mismatch"), None)
