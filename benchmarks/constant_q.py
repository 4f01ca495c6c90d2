"""The constant-Q transform, 84 bins at 22,050 Hz. Ours is invertible unless the row gives a hop.

librosa and nnAudio2 keep their default hop of 512, which cannot be inverted exactly.
"""

from functools import partial

import cqt_pytorch
import librosa
import torch
from nnAudio2.features import CQT1992v2, CQT2010v2

import gabora as gb
from benchmarks.harness import Case

RATE, F_MIN, BINS = 22050, 32.7, 84


def case(batch, length, device, *, hop=None, target=None):
    x = torch.randn(batch, length, device=device)
    ours = gb.ConstantQ(RATE, F_MIN, 12, BINS, hop_length=hop).to(device)
    settings = {"sr": RATE, "fmin": F_MIN, "n_bins": BINS}
    peers = {
        f"nnAudio2 {kind.__name__}": partial(kind(**settings, output_format="Complex", verbose=False).to(device), x)
        for kind in (CQT1992v2, CQT2010v2)
    }
    peers["cqt-pytorch"] = partial(cqt_pytorch.CQT(BINS // 12, 12, RATE, length).to(device).encode, x[:, None])
    peers["librosa"] = partial(librosa.cqt, x.cpu().numpy(), **settings)
    name = f"Constant-Q, {batch} × {length:,}" + (f", hop_length={hop}" if hop else "")
    return Case(name, partial(ours, x), peers, target)


def cases(device):
    yield case(8, 131_072, device, target=3)
    yield case(8, 131_072, device, hop="band")
    yield case(8, 131_072, device, hop=512)
    yield case(1, RATE, device)
    yield case(1, 60 * RATE, device)
