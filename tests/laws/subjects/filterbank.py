import torch

import gabora as gb
from tests.laws.subject import Subject


def filters(rows, length, dtype=torch.float32):
    return torch.randn(rows, length, dtype=dtype, generator=torch.Generator().manual_seed(1)) / 8


MODES = {
    "circular": lambda n: gb.Filterbank(filters(6, 9), learn=True),
    "strided": lambda n: gb.Filterbank(filters(12, 10), stride=3, learn=True),
    "zero-padded": lambda n: gb.Filterbank(filters(8, 5), stride=2, padding=12, dilation=3, learn=True),
    "complex": lambda n: gb.Filterbank(filters(6, 8, torch.complex64), stride=2, learn=True),
    "gabor": lambda n: gb.Filterbank.gabor(8, 24, sample_rate=8000),
}

SUBJECTS = [Subject(f"filterbank-{name}", make, frame=True) for name, make in MODES.items()]
