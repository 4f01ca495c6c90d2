"""Keeping page faults from costing more than the arithmetic.

Torch takes CPU memory from the C allocator, which maps each large block afresh. It then faults in 4 KiB at a time.
"""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.autograd.forward_ad import unpack_dual

_LARGEST_REUSED = 2**25 - 2**16  # bytes: just under glibc's cap

# glibc returns freed memory to the system until it has seen a block of that size freed. Freeing the largest one that
# counts, never touched, lets every later temporary reuse warm pages.
torch.empty(_LARGEST_REUSED, dtype=torch.uint8, device="cpu")


def out_for(like: Tensor, *operands: Tensor, shape: Sequence[int] | None = None) -> Tensor | None:
    """An `out=` argument for a result too large to get warm pages. None where torch must allocate, or may as well.

    It comes from NumPy, which asks the system for huge pages.

    Args:
        like: An operand with the result's dtype, and with its shape and layout unless `shape` is given.
        operands: The others.
        shape: Of a contiguous result.
    """
    size = math.prod(like.shape if shape is None else shape) * like.element_size()
    if torch.compiler.is_compiling() or size <= _LARGEST_REUSED or not all(map(_plain, (like, *operands))):
        return None
    layout = torch.empty_like(like, device="meta") if shape is None else torch.empty(tuple(shape), device="meta")
    storage = torch.from_numpy(np.empty(size, np.uint8)).untyped_storage()
    return like.new_empty(0).set_(storage, 0, layout.shape, layout.stride())


def allocate(like: Tensor, shape: Sequence[int]) -> Tensor:
    """`like.new_empty(shape)`, by way of `out_for`."""
    result = out_for(like, shape=shape)
    return like.new_empty(shape) if result is None else result


def _plain(x: Tensor) -> bool:
    """Whether `x` is ordinary CPU data that neither autograd nor `torch.func` follows."""
    followed = x.requires_grad or torch.func.debug_unwrap(x) is not x or unpack_dual(x).tangent is not None
    return x.is_cpu and type(x) is Tensor and not followed
