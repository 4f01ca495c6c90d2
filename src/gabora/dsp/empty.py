"""Batches with no items, which torch's FFTs refuse."""

from collections.abc import Callable

from torch import Tensor


def is_empty(x: Tensor, axes: int = 1) -> bool:
    """Whether `x` holds no items of `axes` axes each. An item without samples is another matter."""
    return not x.numel() and 0 in x.shape[:-axes]


def empty_result(function: Callable[[Tensor], Tensor], x: Tensor, axes: int = 1) -> Tensor:
    """`function(x)` for an empty batch. One silent item gives it its shape and dtype, and parameters a gradient."""
    one = function(x.flatten(0, -axes - 1).sum(0, keepdim=True))
    return one[:0].reshape(*x.shape[:-axes], *one.shape[1:])
