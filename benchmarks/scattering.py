"""Scattering to order 2 against kymatio. Both average over 1,024 samples, and keep about as many paths."""

import torch
from kymatio.scattering1d.frontend.torch_frontend import ScatteringTorch1D

import gabora as gb
from benchmarks.floors import stfts
from benchmarks.harness import Subject

LONGEST_FOR_PEER = 2**17


def scattering(x):
    """The floor is the STFTs of its first two layers: the second takes two values for each sample."""
    ours = gb.GaborScattering([gb.STFT(128, 32), gb.STFT(12, 4), gb.STFT(16, 8)]).to(x.device)
    if x.shape[-1] > LONGEST_FOR_PEER:
        return Subject(ours, x, floor=stfts(x, 3, 128, 32))
    return Subject(ours, x, {"kymatio": ScatteringTorch1D(J=10, shape=x.shape[-1], Q=8).to(x.device)})


def cases(device):
    yield scattering(torch.randn(8, 65_536, device=device)).case("Two-layer scattering, 8 × 65,536", 3)


SUBJECTS = {"GaborScattering": scattering}
