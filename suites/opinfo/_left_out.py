"""Deterministic operators that the suite leaves out, as patterns by reason."""

from fnmatch import fnmatchcase

LEFT_OUT = {
    "the result holds uninitialised memory": "resize_ resize_as_ empty* new_empty*",
    "the samples read storage outside their tensors": "as_strided.partial_views",
    "the samples cast negative floats to an unsigned type, which is undefined": "byte",
    "the samples write twice to one place, and either write may win": "nn.functional.max_unpool*",
    "signs, pivots or the order of the factors are the implementation's choice": """
        svd linalg.svd qr linalg.qr geqrf linalg.eig linalg.eigvals linalg.eigh
        lu linalg.lu linalg.lu_factor* linalg.ldl_factor*
    """,
    "it runs on GPUs only": "jiterator_*",
    "the result is no tensor": "allclose equal broadcast_shapes",
    "an input or the result is sparse": "sparse.* to_sparse",
}


def is_left_out(name: str) -> bool:
    patterns = (pattern for text in LEFT_OUT.values() for pattern in text.split())
    return any(fnmatchcase(name, pattern) for pattern in patterns)
