"""Sets of dtypes for a row's `on`. They join with `+`."""

F64, F32, F16, BF16 = ("float64",), ("float32",), ("float16",), ("bfloat16",)
I64, I32, I16, I8, U8, BOOL = ("int64",), ("int32",), ("int16",), ("int8",), ("uint8",), ("bool",)

HALVES = F16 + BF16
FLOATS = F32 + HALVES
ALL_FLOATS = F64 + FLOATS
INTS = I64 + I32
BYTES = I8 + U8
ALL_INTS = INTS + I16 + BYTES
EVERY = ALL_FLOATS + ALL_INTS + BOOL
