"""The precision that arithmetic runs in: float64 stays float64, and everything else becomes float32."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from gabora.dsp.devices import send

_WORKING = (torch.float32, torch.float64, torch.complex64, torch.complex128)
_REAL = {torch.complex64: torch.float32, torch.complex128: torch.float64}


def working(x: Tensor | ArrayLike) -> Tensor:
    """Return `x` as a real or complex tensor of single or double precision."""
    if not isinstance(x, Tensor):
        array = np.asarray(x)
        if array.dtype.kind not in "biufc":
            raise TypeError(f"Expected a tensor or an array, not {type(x).__name__}. A recording has .samples.")
        x = torch.from_numpy(np.require(array, array.dtype.newbyteorder("="), ["C", "W"]))
    return x if x.dtype in _WORKING else x.to(torch.promote_types(x.dtype, torch.float32))


def real_dtype(dtype: torch.dtype) -> torch.dtype:
    """`dtype.to_real()`, which `torch.compile` cannot trace."""
    return _REAL.get(dtype, dtype)


def complex_dtype(dtype: torch.dtype) -> torch.dtype:
    """The complex dtype of the same working precision."""
    return torch.promote_types(dtype, torch.complex64)


def widened(x: Tensor) -> Tensor:
    """Return `x` in double precision, real or complex as it was."""
    return x.to(torch.promote_types(x.dtype, torch.float64))


def matched(values: Tensor, x: Tensor) -> Tensor:
    """Return `values` in the precision and on the device of `x`, real or complex as they were."""
    return send(values, x.device, complex_dtype(x.dtype) if values.is_complex() else real_dtype(x.dtype))


def no_autocast(x: Tensor) -> AbstractContextManager[object]:
    """A context in which matrix products and convolutions on the device of `x` keep their precision."""
    kind = "cpu" if x.is_cpu else x.device.type
    enabled = kind != "meta" and torch.is_autocast_enabled(kind)
    return torch.autocast(kind, enabled=False) if enabled else nullcontext()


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
