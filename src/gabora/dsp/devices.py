"""Moving values to a device without waiting for it."""

import torch
from numpy.typing import ArrayLike
from torch import Tensor


def send(values: Tensor | ArrayLike, device: torch.device, dtype: torch.dtype | None = None) -> Tensor:
    """`values` on `device`. A copy from the host is queued, where a plain one would wait for all earlier work."""
    values = torch.as_tensor(values, dtype=dtype)
    return values.to(device, non_blocking=values.is_cpu)
