"""Setting the level of each item."""

import torch
from torch import Tensor

from gabora.dsp.memory import out_for
from gabora.dsp.precision import working

_RUN = 2**16  # one running sum over more samples than this loses precision in float32


def norm(x: Tensor) -> Tensor:
    """The norm of each item of `(item, ..., time)`, `(item, 1, ..., 1)`. Its gradient is zero on silence."""
    x = working(x)
    if x.shape[-1] > _RUN:
        runs, rest = x.split([x.shape[-1] // _RUN * _RUN, x.shape[-1] % _RUN], -1)
        parts = runs.unflatten(-1, (-1, _RUN)), rest[..., None, :]
        x = torch.cat([torch.linalg.vector_norm(part, dim=-1) for part in parts], -1)
    norms = torch.linalg.vector_norm(x, dim=-1, keepdim=True)
    return torch.linalg.vector_norm(norms, dim=tuple(range(1, x.ndim)), keepdim=True) if x.ndim > 2 else norms


def gain_to(x: Tensor, target: Tensor) -> Tensor:
    """The gain that gives each item of `x` the energy of that item of `target`; zero where `x` is silent."""
    return norm(target) / torch.threshold(norm(x), 0, torch.inf)


def at_level_of(x: Tensor, target: Tensor) -> Tensor:
    """Each item of `x` with the energy of that item of `target`."""
    gain = gain_to(x, target)
    return torch.mul(x, gain, out=out_for(x, gain))
