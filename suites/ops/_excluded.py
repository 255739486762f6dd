"""The core operators that have no case, with the reasons."""

_RANDOM = "It is random: two correct runtimes need not agree."
_LAYOUT = "It reports PyTorch's memory layout, which a runtime is free to change."

EXCLUDED = {
    "aten.rand.default": _RANDOM,
    "aten.randn.default": _RANDOM,
    "aten.randperm.default": _RANDOM,
    "aten.sym_is_contiguous.default": _LAYOUT,
    "aten.sym_numel.default": "Export rewrites it as a product of sym_size, which has cases.",
    "aten.sym_storage_offset.default": _LAYOUT,
    "aten.sym_stride.int": _LAYOUT,
}
