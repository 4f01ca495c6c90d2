"""Labelled clips, and how they are split."""

import hashlib
from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from scipy.cluster.hierarchy import DisjointSet
from torch import Tensor
from torch.nn.functional import avg_pool1d, pad

from gabora.learn.names import some
from gabora.learn.splits import Split, make_splits

MAX_SAMPLES = 2**31
MIN_LENGTH = 32


@dataclass(frozen=True)
class Labelling:
    """All that is known of a set of clips, apart from their samples.

    Attributes:
        classes: Their names, in order.
        targets: `(item,)`: the number of each clip's class.
        groups: `(item,)`: the number of its group.
        splits: One, or one for each fold.
        notes: What a reader of the results should know.
    """

    classes: tuple[str, ...]
    targets: Tensor
    groups: Tensor
    splits: list[Split]
    notes: list[str]

    @classmethod
    def of(cls, clips: Tensor, labels: Any, groups: Any = None, folds: Any = None) -> "Labelling":
        """Number and split the clips. Copies of one clip join one group, unless `folds` say where they belong."""
        names, folds = (
            _names("labels", labels, len(clips)),
            None if folds is None else _names("folds", folds, len(clips)),
        )
        classes = tuple(sorted(set(names), key=lambda name: (len(name) * name.isdecimal(), name)))
        if len(classes) < 2:
            raise ValueError(f"Every clip is labelled {classes[0]!r}. Give two classes or more.")
        units: Sequence[Hashable] = range(len(clips)) if groups is None else _names("groups", groups, len(clips))
        copies, notes, spellings = _copies(clips), [], Counter(name.casefold() for name in classes)
        if alike := [name for name in classes if spellings[name.casefold()] > 1]:
            notes.append(f"The classes {some(alike)} differ only in case, and are kept apart.")
        if folds is None and copies:
            joined = DisjointSet(units)
            for copy, original in copies.items():
                joined.merge(units[copy], units[original])
            units = [joined[unit] for unit in units]
            notes.append(f"{len(copies)} clips are copies of others, and were kept on the same side as those.")
        elif folds is not None and (strays := sum(folds[copy] != folds[first] for copy, first in copies.items())):
            notes.append(f"{strays} clips are copies of clips in another fold, which flatters the results.")
        splits, more = make_splits(names, units, folds)
        return cls(
            classes, _numbers(names, classes), _numbers(units, tuple(dict.fromkeys(units))), splits, notes + more
        )

    @property
    def tested(self) -> Tensor:
        """The test items of every split in turn."""
        return torch.cat([split.test for split in self.splits])


def usual_length(lengths: Sequence[int]) -> int:
    """A length that holds 19 in 20 of the clips whole."""
    return max(MIN_LENGTH, sorted(lengths)[-1 - len(lengths) // 20])


def check_size(count: int, length: int) -> None:
    """Refuse more samples than can be held."""
    if count * length > MAX_SAMPLES:
        raise ValueError(
            f"{count:,} clips of {length:,} samples are more than the limit of {MAX_SAMPLES:,} samples in all. "
            "Use fewer or shorter clips (--clip-duration), or a lower rate (--resample)."
        )


def fitted(clip: Tensor, length: int) -> Tensor:
    """`(time,)` with zeros on both sides up to `length` samples, or else its loudest stretch of that length."""
    if (spare := length - len(clip)) >= 0:
        return pad(clip, (spare // 2, spare - spare // 2))
    step = max(1, min(length // 64, -spare))
    energy = avg_pool1d(clip.double().square()[None], step)[0].cumsum(0)
    count, span = -spare // step + 1, length // step
    start = step * int((energy[span - 1 :][:count] - pad(energy, (1, 0))[:count]).argmax())
    return clip[start : start + length]


def _names(argument: str, values: Any, count: int) -> list[str]:
    names = [str(value) for value in (values.tolist() if hasattr(values, "tolist") else values)]
    if len(names) != count:
        raise ValueError(f"There are {count} clips but {len(names)} {argument}. Give one for each clip.")
    return names


def _numbers(values: Sequence[Hashable], order: Sequence[Hashable]) -> Tensor:
    number = {value: n for n, value in enumerate(order)}
    return torch.tensor([number[value] for value in values])


def _copies(clips: Tensor) -> dict[int, int]:
    """For each clip that is not silent and repeats an earlier one, the first of them."""
    first: dict[bytes, int] = {}
    found = {}
    for item, clip in enumerate(clips):
        original = first.setdefault(hashlib.sha256(clip.contiguous().numpy()).digest(), item)
        if original != item and clip.any():
            found[item] = original
    return found
