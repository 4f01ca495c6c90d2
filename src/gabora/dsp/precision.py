"""The precision that arithmetic runs in: float64 stays float64, and everything else becomes float32."""

from collections.abc import Callable
from typing import Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

_WORKING = (torch.float32, torch.float64, torch.complex64, torch.complex128)


def working(x: Tensor | ArrayLike) -> Tensor:
    """Return `x` as a real or complex tensor of single or double precision."""
    if not isinstance(x, Tensor):
        array = np.asarray(x)
        if array.dtype.kind not in "biufc":
            raise TypeError(f"Expected a tensor or an array, not {type(x).__name__}. A recording has .samples.")
        x = torch.from_numpy(np.require(array, array.dtype.newbyteorder("="), ["C", "W"]))
    return x if x.dtype in _WORKING else x.to(torch.promote_types(x.dtype, torch.float32))


def widened(x: Tensor) -> Tensor:
    """Return `x` in double precision, real or complex as it was."""
    return x.to(torch.promote_types(x.dtype, torch.float64))


def no_autocast(x: Tensor) -> torch.autocast:
    """A context in which matrix products and convolutions on the device of `x` keep their precision."""
    return torch.autocast(x.device.type, enabled=False)


class ExactBuffers(nn.Module):
    """A module whose own buffers follow it between devices but ignore `.half()`, `.float()` and `.double()`.

    For settings that rounding would spoil: float32 cannot tell two samples apart an hour into a signal.
    """

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        exact = dict(self.named_buffers(recurse=False))
        super()._apply(fn, recurse)
        for name, buffer in exact.items():
            setattr(self, name, buffer.to(self.get_buffer(name).device))
        return self
