"""Names of dtypes, without importing torch."""

from runparity._base.errors import UsageError, unknown

NATIVE = "native"
HALVES = ("float16", "bfloat16")
FLOATS = ("float64", "float32", *HALVES)
DTYPES = (
    *FLOATS,
    *("int64", "int32", "int16", "int8", "uint8", "bool"),
    *("complex128", "complex64"),
)
_ALIASES = {
    **dict.fromkeys(("fp64", "f64", "double"), "float64"),
    **dict.fromkeys(("fp32", "f32", "float"), "float32"),
    **dict.fromkeys(("fp16", "f16", "half"), "float16"),
    "bf16": "bfloat16",
    "long": "int64",
    "int": "int32",
}


def spell_dtype(dtype: object) -> str:
    """Return "float16" for torch.float16, and likewise for any other of PyTorch's dtypes."""
    return str(dtype).removeprefix("torch.")


def dtype_name(dtype: object) -> str:
    """Read what a user wrote: torch.float16, "FP16" and "half" all give "float16"."""
    if not is_dtype(dtype):
        raise UsageError(unknown("dtype", str(dtype), (*DTYPES, NATIVE)))
    return _spelling(dtype)


def is_dtype(dtype: object) -> bool:
    return _spelling(dtype) in (*DTYPES, NATIVE)


def _spelling(dtype: object) -> str:
    name = spell_dtype(str(dtype).strip().lower())
    return _ALIASES.get(name, name)
