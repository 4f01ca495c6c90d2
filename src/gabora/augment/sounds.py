"""A collection of recorded sounds to draw from."""

from collections.abc import Iterable
from typing import Any

import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn
from torch.nn.functional import pad

from gabora.dsp.precision import working

Recordings = Tensor | Iterable[Tensor | ArrayLike]
"""One sound `(time,)`, or several: the rows of a tensor, or a list. Each channel counts as a sound."""


class Sounds(nn.Module):
    """Sounds of any lengths, in one buffer that follows the module between devices and stays out of checkpoints."""

    samples: Tensor

    def __init__(self, name: str, recordings: Recordings) -> None:
        super().__init__()
        groups: list[Any] = [recordings] if hasattr(recordings, "shape") else list(recordings)
        if not all(hasattr(group, "shape") for group in groups):
            raise ValueError(f"{name} must be a list of tensors or arrays, such as gabora.read(path).samples.")
        sounds = [row for group in groups for row in torch.atleast_2d(working(group).detach())]
        if not sounds:
            raise ValueError(f"{name} is empty. Give at least one sound.")
        for number, sound in enumerate(sounds):
            if sound.ndim != 1 or sound.is_complex() or not sound.isfinite().all() or not sound.any():
                raise ValueError(f"Sound {number} of {name} must be real samples (time,), finite and not all zero.")
        self.sizes = torch.tensor([len(sound) for sound in sounds])
        self._starts = self.sizes.cumsum(0) - self.sizes
        self.register_buffer("samples", torch.cat(sounds), persistent=False)
        self._onsets = torch.tensor([int((sound != 0).byte().argmax()) for sound in sounds])
        # Where each run of zeros starts and stops. An empty one comes first, so that every sample has one before it.
        edges = pad(self.samples.cpu() == 0, (1, 1)).diff().nonzero().view(-1, 2)
        self._gaps = pad(edges, (0, 0, 1, 0)).T.contiguous()

    def __len__(self) -> int:
        return len(self.sizes)

    def __getitem__(self, number: int) -> Tensor:
        return self.samples.narrow(0, int(self._starts[number]), int(self.sizes[number]))

    def audible(self, numbers: Tensor, starts: Tensor, lengths: Tensor) -> Tensor:
        """`starts`, with that of any stretch that holds only zeros moved on to where its sound resumes."""
        offsets = self._starts[numbers]
        resumes = self._gaps[1, torch.searchsorted(self._gaps[0], offsets + starts, right=True) - 1] - offsets
        moved = torch.where(resumes < self.sizes[numbers], resumes, self._onsets[numbers])
        return torch.where(starts + lengths <= resumes, moved, starts)

    def stretches(self, numbers: Tensor, starts: Tensor, length: int) -> Tensor:
        """`(item, length)`: each of those sounds from its start, looped if it ends too soon."""
        if (starts + length <= self.sizes[numbers]).all():
            first = (self._starts[numbers] + starts).to(self.samples.device, non_blocking=True)
            return self.samples.unfold(0, length, 1).index_select(0, first)
        pieces = []
        for sound, start in zip(map(self.__getitem__, numbers.tolist()), starts.tolist(), strict=True):
            pieces.append(sound[start : start + length])
            loops, rest = divmod(length - len(pieces[-1]), len(sound))
            pieces += [sound.repeat(loops), sound[:rest]]
        return torch.cat(pieces).view(-1, length)

    def tolist(self) -> list[Tensor]:
        """Every sound."""
        return list(self.samples.split(self.sizes.tolist()))
