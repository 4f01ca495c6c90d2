"""Labelled clips, and how they are split."""

import hashlib
from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from scipy.cluster.hierarchy import DisjointSet
from torch import Tensor

from gabora.learn.clips import Padding
from gabora.learn.names import some
from gabora.learn.splits import Split, make_splits


@dataclass(frozen=True)
class Labelling:
    """All that is known of a set of clips, apart from their samples.

    Attributes:
        classes: Their names, in order.
        targets: `(item,)`: the number of each clip's class.
        groups: `(item,)`: the number of its group.
        splits: One, or one for each fold.
        padding: What the short clips were filled up with.
        notes: What a reader of the results should know.
    """

    classes: tuple[str, ...]
    targets: Tensor
    groups: Tensor
    splits: list[Split]
    padding: Padding
    notes: list[str]

    @classmethod
    def of(
        cls, clips: Tensor, labels: Any, groups: Any = None, folds: Any = None, *, padding: Padding = "silence"
    ) -> "Labelling":
        """Number and split the clips. Copies of one clip join one group, unless `folds` part them."""
        names = names_of("labels", labels, len(clips))
        folds = None if folds is None else names_of("folds", folds, len(clips))
        classes = tuple(sorted(set(names), key=lambda name: (len(name) * name.isdecimal(), name)))
        if len(classes) < 2:
            raise ValueError(f"Every clip is labelled {classes[0]!r}. Give two classes or more.")
        units: Sequence[Hashable] = range(len(clips)) if groups is None else names_of("groups", groups, len(clips))
        copies, notes, spellings = _copies(clips), [], Counter(name.casefold() for name in classes)
        if alike := [name for name in classes if spellings[name.casefold()] > 1]:
            notes.append(f"The classes {some(alike)} differ only in case, and are kept apart.")
        if padding == "repeat":
            notes.append("The classes differ in length, so short clips were repeated: silence would give them away.")
        together = {copy: first for copy, first in copies.items() if folds is None or folds[copy] == folds[first]}
        if together:
            joined = DisjointSet(units)
            for copy, first in together.items():
                joined.merge(units[copy], units[first])
            units = [joined[unit] for unit in units]
            notes.append(f"{len(together)} clips are copies of others, and were kept on the same side as those.")
        if strays := len(copies) - len(together):
            notes.append(f"{strays} clips are copies of clips in another fold, which flatters the results.")
        splits, more = make_splits(names, units, folds)
        numbers = _numbers(names, classes), _numbers(units, tuple(dict.fromkeys(units)))
        return cls(classes, *numbers, splits, padding, notes + more)

    @property
    def tested(self) -> Tensor:
        """The test items of every split in turn."""
        return torch.cat([split.test for split in self.splits])


def names_of(argument: str, values: Any, count: int) -> list[str]:
    """Each of `count` values as text."""
    names = [str(value.tolist() if hasattr(value, "tolist") else value) for value in values]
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
