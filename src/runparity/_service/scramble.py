"""Fills a worker's spare memory with one byte, so that a read outside a tensor shows."""

import ctypes
import os
import random

import torch

_M_PERTURB = -6
# A multiple of the alignment that runtimes count on.
_GUARD_BYTES = 4096
_LARGEST_BLOCK = 2**16
_BYTES_PER_SIZE = 2**17


def scramble_heap(pattern: int) -> None:
    """Leaves holes of many sizes between blocks that are never freed, all full of the pattern."""
    libc = ctypes.CDLL(None)
    libc.malloc.restype, libc.malloc.argtypes = ctypes.c_void_p, [ctypes.c_size_t]
    libc.free.restype, libc.free.argtypes = None, [ctypes.c_void_p]
    sizes = [*range(16, 1024, 16), *range(1024, _LARGEST_BLOCK, 1024)]
    wanted = [size for size in sizes for _ in range(min(max(_BYTES_PER_SIZE // size, 4), 256))]
    # Forked workers inherit one layout, and would all find the same neighbours.
    chance = random.Random(pattern)
    chance.shuffle(wanted)
    blocks = [libc.malloc(size) for size in wanted]
    for block, size in zip(blocks, wanted, strict=True):
        ctypes.memset(block, pattern, size)
    for block in chance.sample(blocks, len(blocks) // 2):
        libc.free(block)
    # glibc fills new blocks with the low byte's complement, and takes 0 to mean off.
    perturbation = 0x100 | (pattern ^ 0xFF)
    os.environ["MALLOC_PERTURB_"] = str(perturbation)
    if hasattr(libc, "mallopt"):
        libc.mallopt(_M_PERTURB, perturbation)


def guarded(tensor: torch.Tensor, pattern: int) -> torch.Tensor:
    """A copy of a dense tensor, between two bands of the pattern."""
    if not tensor.numel():
        return tensor
    memory = torch.full((tensor.nbytes + 2 * _GUARD_BYTES,), pattern, dtype=torch.uint8)
    # Through NumPy, so that the storage starts at the tensor, as that of any other input does.
    inner = torch.from_numpy(memory[_GUARD_BYTES:-_GUARD_BYTES].numpy())
    inner.copy_(tensor.as_strided((tensor.numel(),), (1,)).view(torch.uint8))
    return inner.view(tensor.dtype).as_strided(tensor.shape, tensor.stride())
