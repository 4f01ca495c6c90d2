"""Linear interpolation of a table between knots."""

import torch
from torch import Tensor


def interpolate(table: Tensor, knots: Tensor, at: Tensor, dim: int) -> Tensor:
    """Interpolate `table`, given at increasing `knots` along `dim`, at the points `at`. It is flat past the ends."""
    if table.shape[dim] == 1:
        return table
    knots, at = knots.double(), at.double()
    after = torch.searchsorted(knots, at.contiguous()).clamp(1, len(knots) - 1)
    share = ((at - knots[after - 1]) / (knots[after] - knots[after - 1])).clamp(0, 1)
    shape = [1] * table.ndim
    shape[dim] = -1
    return torch.lerp(table.index_select(dim, after - 1), table.index_select(dim, after), share.to(table).view(shape))
