"""Filterbanks against F.conv1d, and the condition number against hybra. Each is forward and backward."""

from functools import partial

import torch
from hybra.utils import condition_number
from torch.nn.functional import conv1d

import gabora as gb
from benchmarks.harness import Case

NO_SLOWER = 1 / 1.1


def condition_case(n_filters, taps, stride, device):
    """Both use hybra's grid. The target of 20 is for the geometric mean of the three cases."""
    bank = gb.Filterbank.random(n_filters, taps, stride, learn=True).to(device)

    def run(loss):
        return torch.autograd.grad(loss(), bank.weight)

    return Case(
        f"Condition number, {n_filters} × {taps}, stride {stride}",
        partial(run, partial(gb.losses.condition, bank, length=2 * taps)),
        {"hybra": partial(run, partial(condition_number, bank.weight, stride, 2 * taps))},
    )


def layer_case(n_filters, taps, stride, shape, target, device):
    bank = gb.Filterbank.random(n_filters, taps, stride, padding=0, learn=True).to(device)
    x = torch.randn(shape, device=device)
    weights = torch.randn_like(bank(x))

    def run(transform):
        return torch.autograd.grad(transform(x), bank.weight, weights)

    return Case(
        f"Filterbank, {n_filters} × {taps:,}, stride {stride}, {shape[0]} × {shape[1]:,}",
        partial(run, bank),
        {"F.conv1d": partial(run, lambda x: conv1d(x[:, None], bank.weight[:, None], stride=stride))},
        target,
    )


def cases(device):
    for size in [(40, 512, 4), (128, 256, 16), (256, 32, 8)]:
        yield condition_case(*size, device)
    yield layer_case(40, 1024, 1, (8, 16_000), 3, device)
    for size in [(512, 10, 5), (256, 32, 8), (128, 256, 16), (40, 512, 4), (80, 251, 1), (40, 401, 160), (32, 64, 1)]:
        yield layer_case(*size, (8, 16_000), NO_SLOWER, device)
    yield layer_case(16, 16, 8, (1, 1600), NO_SLOWER, device)
    yield layer_case(16, 2048, 2, (1, 960_000), NO_SLOWER, device)
