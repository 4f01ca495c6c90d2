"""How sure an accuracy, or a difference between two, is."""

import math
from typing import NamedTuple

import torch
from scipy.special import stdtr
from torch import Tensor


class Estimate(NamedTuple):
    """A mean, its standard error, and the degrees of freedom of that."""

    mean: float
    error: float
    freedom: float

    @property
    def p_value(self) -> float:
        """The chance of a mean this far from zero, either way, if the true one is zero."""
        if not self.error:  # all items agree, as tossed coins also may
            return 0.5**self.freedom if self.mean else 1.0
        return float(2 * stdtr(self.freedom, -abs(self.mean) / self.error))


def estimate(scores: Tensor, groups: Tensor) -> Estimate:
    """The mean of `(seed, item)` scores, with an error that counts the luck of both the training and the test items.

    Items of one group may fail together, so their variance is taken between `groups`, `(item,)`, where that is larger.
    """
    scores = scores.double()
    by_items = max(_variance_of_mean(scores.mean(0), units) for units in (torch.arange(scores.shape[1]), groups))
    parts = by_items, _variance_of_mean(scores.mean(1), torch.arange(len(scores)))
    variance = sum(part for part, _ in parts)
    if not variance:
        return Estimate(float(scores.mean()), 0.0, scores.shape[1] - 1)
    freedom = variance**2 / sum(part**2 / count for part, count in parts)  # Satterthwaite's
    return Estimate(float(scores.mean()), math.sqrt(variance), freedom)


def clear_differences(p_values: list[float], level: float = 0.05) -> list[bool]:
    """Which tests pass Holm's procedure, so that the chance of any false claim among them is at most `level`."""
    clear = [False] * len(p_values)
    for rank, test in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        if p_values[test] * (len(p_values) - rank) > level:
            break
        clear[test] = True
    return clear


def validation_bound(n_items: int, n_models: int, *, risk: float = 0.05, variance: float = 0.25) -> float:
    """How far the true error of any of `n_models` can exceed its error on validation items, but for a chance of `risk`.

    This is the bound of Kawaguchi, Kaelbling and Bengio for a loss from 0 to 1. It needs independent items, and models
    that were trained without them. `variance` must bound that of the loss, as ¼ always does.

    Examples:
        >>> round(validation_bound(10_000, 10**9, risk=0.1, variance=1), 4)
        0.0694
    """
    if min(n_items, n_models) < 1 or not 0 < risk < 1 or variance < 0:
        raise ValueError("Give at least one item and one model, a risk between 0 and 1, and no negative variance.")
    share = math.log(n_models / risk) / n_items
    return 2 * share / 3 + math.sqrt(2 * variance * share)


def _variance_of_mean(values: Tensor, units: Tensor) -> tuple[float, int]:
    """For independent `units` of values, with its degrees of freedom. It is zero if there is just one."""
    names, numbers = units.unique(return_inverse=True)
    if (count := len(names)) < 2:
        return 0.0, 1
    sums = values.new_zeros(count).index_add_(0, numbers, values - values.mean())
    return float(sums.square().sum()) * count / (count - 1) / len(values) ** 2, count - 1
