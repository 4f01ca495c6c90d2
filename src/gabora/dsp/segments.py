"""Cutting a signal into segments, and the adjoint: adding segments back where they came from."""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad


def segment(x: Tensor, size: int, starts: range | Tensor) -> Tensor:
    """Cut `(..., time)` into `(..., segment, size)`. Samples outside the signal are zero.

    A `range` of starts gives a view of the padded signal; a tensor of them gives a copy.
    """
    return _Segment.apply(x, size, starts) if x.requires_grad else _Segment.forward(x, size, starts)


def overlap_add(segments: Tensor, starts: range | Tensor, length: int) -> Tensor:
    """The adjoint of `segment`: sum `(..., segment, size)` into `(..., length)`."""
    *batch, count, size = segments.shape
    if isinstance(starts, range) and size <= starts.step * count:
        hop = starts.step
        slices = segments.split(hop, -1)
        total = segments.new_zeros(*batch, count + len(slices) - 1, hop)
        for delay, part in enumerate(slices):
            total[..., delay : delay + count, : part.shape[-1]] += part
        total = total.flatten(-2)
        return pad(total, (starts.start, length - starts.start - total.shape[-1]))
    if isinstance(starts, range):
        starts = torch.arange(starts.start, starts.stop, starts.step, device=segments.device)
    index = _padded_starts(starts, size, length)[:, None] + torch.arange(size, device=segments.device)
    total = segments.new_zeros(*batch, length + 2 * size)
    return total.scatter_add(-1, index.flatten().expand(*batch, -1), segments.flatten(-2))[..., size:-size]


def reflect(x: Tensor, margin: int) -> Tensor:
    """Extend `x` by its mirror image, `margin` samples at each end. The signal may be shorter than the margin."""
    if margin < x.shape[-1]:  # several times faster than torch's own padding
        return torch.cat([x.narrow(-1, 1, margin).flip(-1), x, x.narrow(-1, -margin - 1, margin).flip(-1)], -1)
    before, after = mirror_images(x.shape[-1], margin, x.device)
    return torch.cat([x[..., before], x, x[..., after]], -1)


def fold_back(x: Tensor, margin: int) -> Tensor:
    """The adjoint of `reflect`: add the margins onto the samples that they mirror."""
    head, body, tail = x.split([margin, x.shape[-1] - 2 * margin, margin], -1)
    images = torch.cat(mirror_images(body.shape[-1], margin, x.device))
    return body.index_add(-1, images, torch.cat([head, tail], -1))


def mirror_images(length: int, margin: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """The sample that each of the `margin` before a signal mirrors, and each of those after it."""
    steps = torch.arange(margin, device=device)
    period = steps.new_full((), 2 * length - 2).clamp_min(1)  # ONNX takes a variable divisor only as a tensor
    index = torch.stack([margin - steps, steps + length]) % period
    before, after = torch.minimum(index, period - index)
    return before, after


def _padded_starts(starts: Tensor, size: int, length: int) -> Tensor:
    """Starts within a signal padded by `size` at each end. Segments further out land wholly on the padding."""
    return starts.clamp(-size, length) + size


class _Segment(torch.autograd.Function):
    generate_vmap_rule = True

    @staticmethod
    def forward(x: Tensor, size: int, starts: range | Tensor) -> Tensor:
        length = x.shape[-1]
        if isinstance(starts, range):
            last = starts.stop - 1 - (starts.stop - 1 - starts.start) % starts.step  # starts[-1] does not compile
            margins = -starts.start, last + size - length
            padded = torch.constant_pad_nd(x, margins) if max(margins) > 0 else x[..., starts.start : last + size]
            return padded.unfold(-1, size, starts.step)
        return pad(x, (size, size)).unfold(-1, size, 1)[..., _padded_starts(starts, size, length), :]

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Tensor, int, range | Tensor], output: Tensor) -> None:
        ctx.length, ctx.starts = inputs[0].shape[-1], inputs[2]

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        return overlap_add(grad, ctx.starts, ctx.length), None, None
