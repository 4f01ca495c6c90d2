"""A front-end and a network, with what it takes to apply them to a new recording."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import layer_norm

from gabora.dsp.precision import working


class Classifier(nn.Module):
    """From clips `(..., length)` to logits `(..., class)`. The level of a clip has no bearing on them.

    Args:
        frontend: From `(item, time)` to `(item, frequency, time)` or `(item, channel, frequency, time)`.
        network: From `(item, channel, frequency, time)` to `(item, class)`.
        classes: The name of each class.
        sample_rate: Of the clips, in hertz.
        length: The number of samples in a clip.

    Examples:
        >>> from gabora.learn import SmallCNN, frontend
        >>> stft = frontend("stft", sample_rate=8000, length=4000)
        >>> model = Classifier(stft, SmallCNN((1, 40, 51), 2), ["good", "worn"], sample_rate=8000, length=4000)
        >>> model(torch.randn(3, 4000)).shape
        torch.Size([3, 2])
    """

    def __init__(
        self, frontend: nn.Module, network: nn.Module, classes: Sequence[str], *, sample_rate: float, length: int
    ) -> None:
        super().__init__()
        self.frontend, self.network, self.classes = frontend, network, tuple(classes)
        self.sample_rate, self.length = float(sample_rate), int(length)

    def forward(self, x: Tensor) -> Tensor:
        """The logits."""
        if x.shape[-1:] != (self.length,):
            raise ValueError(
                f"The classifier takes clips of shape (..., {self.length}), not {tuple(x.shape)}. Pad or cut them, "
                f"or slide along a recording with x.unfold(-1, {self.length}, hop)."
            )
        return self.network(pictures_of(self.frontend, x.reshape(-1, self.length))).view(*x.shape[:-1], -1)

    def arguments(self) -> dict[str, Any]:
        """The arguments that rebuild this module."""
        return {name: getattr(self, name) for name in ("frontend", "network", "classes", "sample_rate", "length")}


def pictures_of(frontend: nn.Module, clips: Tensor) -> Tensor:
    """What a network sees of `(item, time)`: `(item, channel, frequency, time)`, each of mean 0 and variance 1."""
    pictures = frontend(levelled(clips))
    if pictures.is_complex() or pictures.ndim not in (3, 4):
        raise ValueError("A front-end must give real pictures, (item, frequency, time). Wrap a frame in a Spectrogram.")
    pictures = layer_norm(pictures, pictures.shape[1:])
    return pictures if pictures.ndim == 4 else pictures[:, None]


def levelled(clips: Tensor) -> Tensor:
    """Each clip with a peak of one, in torch's default precision."""
    clips = working(clips)
    peak = clips.detach().abs().amax(-1, keepdim=True)
    return (clips / (peak + (peak == 0))).to(torch.get_default_dtype())
