"""Stretches of a signal that may overlap, for work that is done a block at a time."""

from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor

from gabora.dsp.memory import allocate

Span = tuple[int, int]


def stretch(x: Tensor, start: int, stop: int) -> Tensor:
    """`x[..., start:stop]`, with zeros outside the signal. A view if it needs none."""
    length = x.shape[-1]
    if start >= length or stop <= 0:
        return torch.constant_pad_nd(x[..., :0], (0, stop - start))
    return torch.constant_pad_nd(x, (-start, stop - length)) if start < 0 or stop > length else x[..., start:stop]


def stretches(x: Tensor, spans: Sequence[Span]) -> Iterable[Tensor]:
    """The `stretch` for each start and stop. They share one gradient, where slices would each make a whole one."""
    return _Stretches.apply(x, spans) if x.requires_grad and len(spans) > 1 else (stretch(x, *span) for span in spans)


class _Stretches(torch.autograd.Function):
    generate_vmap_rule = True

    @staticmethod
    def forward(x: Tensor, spans: Sequence[Span]) -> tuple[Tensor, ...]:
        return tuple(stretch(x, *span) for span in spans)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Tensor, Sequence[Span]], output: tuple[Tensor, ...]) -> None:
        ctx.shape, ctx.spans = inputs[0].shape, inputs[1]

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor, None]:
        total = allocate(grads[0], ctx.shape).zero_()
        for (start, stop), grad in zip(ctx.spans, grads, strict=True):
            inside = total[..., max(start, 0) : max(stop, 0)]
            inside.add_(grad[..., max(-start, 0) :][..., : inside.shape[-1]])
        return total, None
