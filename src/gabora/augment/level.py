"""Setting the level of each item."""

import torch
from torch import Tensor

from gabora.dsp.precision import working

_RUN = 2**16  # one running sum over more samples than this loses precision in float32


def norm(x: Tensor) -> Tensor:
    """The norm of each item of `(item, ..., time)`, `(item, 1, ..., 1)`. Its gradient is zero on silence."""
    x = working(x)
    if x.shape[-1] > _RUN:
        x = torch.stack([torch.linalg.vector_norm(run, dim=-1) for run in x.split(_RUN, -1)], -1)
    norms = torch.linalg.vector_norm(x, dim=-1, keepdim=True)
    return torch.linalg.vector_norm(norms, dim=tuple(range(1, x.ndim)), keepdim=True) if x.ndim > 2 else norms


def gain_to(x: Tensor, target: Tensor) -> Tensor:
    """The gain that gives each item of `x` the energy of that item of `target`; zero where `x` is silent."""
    size = norm(x)
    return norm(target) / size.masked_fill(size == 0, torch.inf)
