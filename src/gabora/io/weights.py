"""Finding filterbanks in files of weights, and writing such files back. Reading never runs code from the file."""

import copy
import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch
from torch import Tensor

from gabora.dsp.precision import working
from gabora.io.atomic import atomic

_SUFFIXES = (".safetensors", ".npy", ".pt", ".pth", ".ckpt", ".bin")
# The endings under which weight normalisation stores a weight's direction, and its norm.
_NORMALISED = {"weight_v": "weight_g", "parametrizations.weight.original1": "parametrizations.weight.original0"}
_OPTIMISER_STATE = re.compile(r"(^|\.)state\.\d+\.(?!weight)\w+$|(exp_avg|exp_avg_sq|momentum_buffer|square_avg)$")
_MOST_LISTED = 12

Place = tuple[Any, ...]
"""The keys that lead to a tensor through nested dictionaries and lists."""


@dataclass(frozen=True)
class Weights:
    """What a file of weights holds.

    Attributes:
        content: Tensors in dictionaries and lists, which may be nested and hold other things too; or one bare tensor.
        metadata: That of a safetensors file.
    """

    content: Any
    metadata: dict[str, str] | None = None

    def choose(self, layer: str | None) -> str:
        """The name of the tensor that `layer` means. Without it, that of the only one that looks like a filterbank."""
        tensors = self._tensors()
        candidates = [name for name, tensor in tensors.items() if _is_filterbank(name, tensor)]
        listing = ", ".join(f"{name} {tuple(tensors[name].shape)}" for name in candidates[:_MOST_LISTED])
        listing += f" and {len(candidates) - _MOST_LISTED} more" * (len(candidates) > _MOST_LISTED)
        if layer is not None:
            names = layer, *(f"{layer}.{ending}" for ending in ("weight", *_NORMALISED))
            # A checkpoint puts keys of its own, such as state_dict, before the names that the model uses.
            nested = [name for name in candidates if name.endswith(tuple(f".{each}" for each in names))]
            if found := [name for name in names if name in tensors] or nested * (len(nested) == 1):
                return found[0]
            raise ValueError(
                f"It has no {'single ' * bool(nested)}layer {layer}."
                + f" These could be filterbanks: {listing}." * bool(listing)
            )
        if len(candidates) > 1:
            raise ValueError(
                f"It has {len(candidates)} layers that could be filterbanks: {listing}. Pick one: --layer."
            )
        if not candidates and len(tensors) != 1:
            raise ValueError("It has no weight of shape (filters, 1, taps). Name a (filters, taps) one with --layer.")
        return (candidates or list(tensors))[0]

    def filters(self, name: str) -> Tensor:
        """A tensor as `(filter, tap)`, in at least single precision, with any weight normalisation applied."""
        tensors = self._tensors()
        stored = tensors[name]
        if stored.layout is not torch.strided or stored.is_quantized or stored.is_meta:
            raise ValueError(f"{name} is sparse, quantised or without values. Save it as a plain tensor.")
        if not stored.numel() or not (stored.ndim in (1, 2) or (stored.ndim == 3 and stored.shape[1] == 1)):
            raise ValueError(
                f"{name} has shape {tuple(stored.shape)}, not (filters, 1, taps) or (filters, taps). "
                "Only a layer with one input channel is a filterbank."
            )
        weight = working(stored.detach().float() if stored.element_size() == 1 else stored.detach())
        if (norms := _norms_name(name, tensors)) is not None:
            weight = weight * (tensors[norms].detach() / _norms(weight, tensors[norms]))
        return weight.reshape(-1, weight.shape[-1])

    def replaced(self, name: str, filters: Tensor) -> "Weights":
        """The same weights with new filters under `name`, in the shape and the precision of the old."""
        tensors = self._tensors()
        weight = filters.detach().cpu().reshape(tensors[name].shape)
        changes = {name: weight}
        if (norms := _norms_name(name, tensors)) is not None:
            changes[norms] = _norms(weight, tensors[norms])
        content = self.content
        for place, old in _walk(self.content):
            if (new := changes.get(_name(place))) is not None:
                content = _put(content, place, new.to(old.dtype) if old.is_floating_point() else new)
        return Weights(content, self.metadata)

    def write(self, path: Path, name: str) -> None:
        """Write everything in the format of the suffix. A .npy file holds only the filters under `name`."""
        check_suffix(path)
        with atomic(path) as draft, draft.open("wb") as file:
            if path.suffix.lower() == ".npy":
                np.save(file, self.filters(name).reshape(self._tensors()[name].shape).numpy())
            elif path.suffix.lower() == ".safetensors":
                copies = {
                    key: t.detach().clone(memory_format=torch.contiguous_format) for key, t in self._tensors().items()
                }
                file.write(safetensors.torch.save(copies, self.metadata))
            else:
                torch.save(self.content, file)

    def _tensors(self) -> dict[str, Tensor]:
        return {_name(place): tensor for place, tensor in _walk(self.content)}


def check_suffix(path: Path) -> None:
    """Refuse a name that is not that of a known format."""
    if path.suffix.lower() not in _SUFFIXES:
        raise ValueError(f"{path.name} is not named as weights are. Use one of {', '.join(_SUFFIXES)}.")


def read_weights(path: Path) -> Weights:
    """Read a safetensors file, a NumPy array, or the tensors and plain values of a torch checkpoint."""
    path.open("rb").close()  # a missing file fails here, with the system's own words
    check_suffix(path)
    suffix = path.suffix.lower()
    try:
        if suffix == ".safetensors":
            with safetensors.safe_open(path, "pt") as file:
                return Weights({key: file.get_tensor(key) for key in file.keys()}, file.metadata())  # noqa: SIM118
        if suffix == ".npy":
            return Weights(working(np.load(path, allow_pickle=False)))
        with warnings.catch_warnings(action="ignore"):
            return Weights(torch.load(path, map_location="cpu", weights_only=True))
    except MemoryError:
        raise
    except Exception as error:  # a damaged file can make a reader fail in any way
        raise ValueError(
            "It is damaged, or holds Python objects besides weights, which are never loaded because they can run "
            "code. Save the model's state_dict() alone."
        ) from error


def _walk(value: Any, place: Place = (), seen: frozenset[int] = frozenset()) -> Iterator[tuple[Place, Tensor]]:
    if isinstance(value, Tensor):
        yield place, value
    elif isinstance(value, dict | list | tuple) and id(value) not in seen:
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _walk(item, (*place, key), seen | {id(value)})


def _put(content: Any, place: Place, tensor: Tensor) -> Any:
    if not place:
        return tensor
    if isinstance(content, tuple):
        return tuple(_put(list(content), place, tensor))
    content = copy.copy(content)
    content[place[0]] = _put(content[place[0]], place[1:], tensor)
    return content


def _name(place: Place) -> str:
    return ".".join(map(str, place)) or "weight"


def _is_filterbank(name: str, tensor: Tensor) -> bool:
    shaped = tensor.ndim == 3 and tensor.shape[0] > 1 and tensor.shape[1] == 1 and tensor.shape[2] > 1
    return shaped and not _OPTIMISER_STATE.search(name)


def _norms_name(name: str, tensors: dict[str, Tensor]) -> str | None:
    partners = (name.removesuffix(ending) + norms for ending, norms in _NORMALISED.items() if name.endswith(ending))
    return next((partner for partner in partners if partner in tensors), None)


def _norms(weight: Tensor, like: Tensor) -> Tensor:
    """The norms of `weight` over the axes along which `like` does not vary."""
    return weight.square().sum_to_size(like.shape).sqrt()
