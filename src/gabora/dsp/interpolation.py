"""Linear interpolation of a table between knots."""

import torch
from torch import Tensor


def interpolate(table: Tensor, knots: Tensor, at: Tensor, dim: int) -> Tensor:
    """Interpolate `table`, given at increasing `knots` along `dim`, at the points `at`. It is flat past the ends."""
    if table.shape[dim] == 1:
        return table
    knots, at = knots.double(), at.double()
    before = torch.searchsorted(knots[1:-1], at.contiguous())
    after, start = before + 1, knots.take(before)
    share = ((at - start) / (knots.take(after) - start)).clamp(0, 1)
    shape = [1] * table.ndim
    shape[dim] = -1
    return table.index_select(dim, before).lerp_(table.index_select(dim, after), share.to(table).view(shape))
