"""Scattering to order 2 against kymatio. Both average over 1,024 samples, and keep about as many paths."""

from functools import partial

import torch
from kymatio.scattering1d.frontend.torch_frontend import ScatteringTorch1D

import gabora as gb
from benchmarks.harness import Case


def case(batch, length, device, *, backward=False):
    x = torch.randn(batch, length, device=device, requires_grad=backward)
    ours = gb.GaborScattering([gb.STFT(128, 32), gb.STFT(12, 4), gb.STFT(16, 8)]).to(device)
    theirs = ScatteringTorch1D(J=10, shape=length, Q=8).to(device)

    def run(transform):
        return torch.autograd.grad(transform(x).sum(), x) if backward else transform(x)

    name = f"Two-layer scattering{' and backward' * backward}, {batch} × {length:,}"
    return Case(name, partial(run, ours), {"kymatio": partial(run, theirs)}, None if backward else 3)


def cases(device):
    yield case(8, 65_536, device)
    yield case(8, 65_536, device, backward=True)
    yield case(1, 16_384, device)
