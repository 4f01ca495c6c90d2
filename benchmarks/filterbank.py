"""Filterbanks against F.conv1d, and the condition number against hybra. Each case is forward and backward."""

from functools import partial

import torch
from hybra.utils import condition_number
from torch.nn.functional import conv1d, conv_transpose1d

import gabora as gb
from benchmarks.harness import Floor, Subject

NO_SLOWER = 1 / 1.1


def condition(n_filters, taps, stride, device):
    """Both use hybra's grid. The target of 20 is for the geometric mean of the three cases."""
    bank = gb.Filterbank.random(n_filters, taps, stride, learn=True).to(device)
    peers = {"hybra": lambda weight: condition_number(weight, stride, 2 * taps)}
    return Subject(lambda _: gb.losses.condition(bank, length=2 * taps), bank.weight, peers, learned=(bank.weight,))


def tightness(n_filters, taps, stride, device):
    bank = gb.Filterbank.random(n_filters, taps, stride, learn=True).to(device)
    peers = condition(n_filters, taps, stride, device).peers
    return Subject(lambda _: gb.losses.tightness(bank), bank.weight, peers, learned=(bank.weight,))


def layer(x, n_filters, taps, stride):
    bank = gb.Filterbank.random(n_filters, taps, stride, padding=0, learn=True).to(x.device)
    peers = {"F.conv1d": lambda x: conv1d(x[:, None], bank.weight[:, None], stride=stride)}
    return Subject(bank, x, peers, learned=(bank.weight,))


def cases(device):
    for size in [(40, 512, 4), (128, 256, 16), (256, 32, 8)]:
        yield condition(*size, device).case("Condition number, {} × {}, stride {}".format(*size), backward=True)
    yield tightness(40, 400, 5, device).case("Tightness, 40 × 400, stride 5", backward=True)
    x = torch.randn(8, 16_000, device=device)
    for size in [(40, 1024, 1), (512, 10, 5), (256, 32, 8), (128, 256, 16), (40, 512, 4), (80, 251, 1), (32, 64, 1)]:
        name = "Filterbank, {} × {:,}, stride {}, 8 × 16,000".format(*size)
        yield layer(x, *size).case(name, 3 if size[1] == 1024 else NO_SLOWER, backward=True)


def synthesis(x, method):
    """The exact inverse is the adjoint in float64, and then a solve. It needs a signal that wraps round."""
    bank = gb.Filterbank.random(24, 101, 8, padding=0 if method == "adjoint" else "circular").to(x.device)
    ours, c = partial(getattr(bank, method), length=x.shape[-1]), bank(x)
    theirs = partial(conv_transpose1d, weight=bank.weight[:, None], stride=8)
    if method == "adjoint":
        return Subject(ours, c, {"F.conv_transpose1d": theirs})
    return Subject(ours, c, floor=Floor("2 F.conv_transpose1d", lambda: (theirs(c), theirs(c))))


SUBJECTS = {
    "Filterbank, 24 × 401, stride 10": partial(layer, n_filters=24, taps=401, stride=10),
    "Filterbank, 64 × 31, stride 16": partial(layer, n_filters=64, taps=31, stride=16),
    "Filterbank.adjoint": partial(synthesis, method="adjoint"),
    "Filterbank.inverse": partial(synthesis, method="inverse"),
}
