import torch

import gabora as gb
from tests.laws.subject import Subject


def window(length):
    return torch.signal.windows.gaussian(length, std=4)


MODES = {
    "short": lambda n: gb.GaborFrame(window(15), 16, 6),
    "long": lambda n: gb.GaborFrame(window(40), 12, 8, learn=True),
}

SUBJECTS = [Subject(f"gabor-frame-{name}", make, frame=True) for name, make in MODES.items()]
