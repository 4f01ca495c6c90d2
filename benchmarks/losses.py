"""The sharpness losses and the regulariser, against passes over their data."""

from functools import partial

import gabora as gb
from benchmarks.floors import passes
from benchmarks.harness import Subject
from benchmarks.stft import plain


def loss(x, name, count):
    magnitude = plain(x).magnitude(x)
    return Subject(getattr(gb.losses, name), magnitude, floor=passes(magnitude, count))


PASSES = {"entropy": 1, "renyi_entropy": 1, "kurtosis": 1, "l1_over_l2": 1, "total_variation": 4}

SUBJECTS = {f"losses.{name}": partial(loss, name=name, count=count) for name, count in PASSES.items()}
