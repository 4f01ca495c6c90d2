"""Non-stationary Gabor frames. The constant-Q transform has 84 bins, and is invertible unless the row gives a hop.

librosa and nnAudio2 keep their default hop of 512, which gives far fewer coefficients and cannot be inverted exactly.
"""

from functools import partial

import cqt_pytorch
import librosa
import torch
from nnAudio2.features import CQT1992v2, CQT2010v2

import gabora as gb
from benchmarks.floors import RATE
from benchmarks.harness import Floor, OnArrays, Subject

F_MIN, BINS = 32.7, 84
LONGEST_DIRECT = 2**20  # samples, beyond which convolving with each filter is far the slowest way


def constant_q(x, hop=None, rate=RATE):
    settings = {"sr": rate, "fmin": F_MIN, "n_bins": BINS}
    layers = {**settings, "output_format": "Complex", "pad_mode": "constant", "verbose": False}
    invertible = cqt_pytorch.CQT(BINS // 12, 12, rate, x.shape[-1]).to(x.device)
    peers = {
        "nnAudio2 CQT2010v2": CQT2010v2(**layers).to(x.device),
        "cqt-pytorch": lambda x: invertible.encode(x[:, None]),
        "librosa": OnArrays(partial(librosa.cqt, **settings)),
    }
    if x.shape[-1] <= LONGEST_DIRECT:
        peers["nnAudio2 CQT1992v2"] = CQT1992v2(**layers).to(x.device)
    return Subject(gb.ConstantQ(rate, F_MIN, 12, BINS, hop_length=hop).to(x.device), x, peers)


def cases(device):
    x = torch.randn(8, 131_072, device=device)
    yield constant_q(x, rate=22_050).case("Constant-Q, 8 × 131,072 at 22 kHz", 3)


def inverse(x):
    ours = gb.ConstantQ(RATE, F_MIN, 12, BINS).to(x.device)
    return Subject(partial(ours.inverse, length=x.shape[-1]), ours(x), floor=as_many(x, ours))


def nsgt(x, learn=()):
    ours = gb.NSGT(RATE, "erb", f_min=50, n_bins=40, learn=learn).to(x.device)
    return Subject(ours, x, floor=as_many(x, ours))


def as_many(x, frame):
    """The spectrum of the padded signal, and a real FFT for the columns of each row."""
    steps = frame.columns(x.shape[-1]) - 1
    signal = torch.randn(len(x), steps * frame.hop_length, device=x.device)
    rows = torch.randn(len(x), len(frame.frequencies), 2 * steps, device=x.device)
    return Floor("its FFTs", lambda: (torch.fft.rfft(signal), torch.fft.rfft(rows)))


SUBJECTS = {
    "ConstantQ": constant_q,
    "ConstantQ, hop 512": partial(constant_q, hop=512),
    "ConstantQ.inverse": inverse,
    "NSGT": nsgt,
    "NSGT, learned bands": partial(nsgt, learn=("frequencies", "bandwidths")),
}
