"""Turning a front-end into plain real-valued operations."""

from copy import deepcopy
from typing import Any

import torch
from torch import Tensor, nn

from gabora.augment.augmentation import Augmentation
from gabora.deploy.scattering import scattering_stages
from gabora.deploy.short_time import ShortTime
from gabora.deploy.stages import AveragedPower, Bands, Correlation, MaxPool, Normalisation, Size
from gabora.dsp.precision import no_autocast
from gabora.features.compression import PCEN
from gabora.features.mel import MelSpectrogram
from gabora.features.mel_filterbank import MelFilterbank
from gabora.features.scattering import GaborScattering
from gabora.features.spectrogram import Spectrogram
from gabora.frames.filterbank import Filterbank
from gabora.frames.frame import Frame
from gabora.frames.nsgt import NSGT
from gabora.frames.stft import STFT

_KNOWN = (STFT, Filterbank, Spectrogram, MelSpectrogram, MelFilterbank, GaborScattering, PCEN)


class Frozen(nn.Module):
    """What `freeze` returns.

    Attributes:
        steps: What it applies, in order.
        paired: Whether they leave real rows and then imaginary rows, which become a trailing axis.
    """

    precision: Tensor

    def __init__(self, steps: list[nn.Module], *, paired: bool) -> None:
        super().__init__()
        self.steps, self.paired = nn.Sequential(*steps), paired
        self.register_buffer("precision", torch.zeros(()), persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        """Transform a real signal, `(..., time)`."""
        if torch.is_autocast_enabled(x.device.type):
            with no_autocast(x):
                return self.forward(x)
        x = self.checked(x)
        if x.shape[-1] == 0:
            raise ValueError("The signal has no samples. Time is its last axis.")
        return self.arranged(self.steps(x))

    def checked(self, x: Tensor) -> Tensor:
        """The input in the precision of the weights."""
        if x.is_complex() or not x.ndim:
            raise ValueError("Give a real signal of shape (..., time). For a complex one, use the original module.")
        return x.to(self.precision.dtype)

    def arranged(self, rows: Tensor) -> Tensor:
        """The output of the last step, as users get it."""
        return torch.stack(rows.chunk(2, -2), -1) if self.paired else rows


def freeze(module: nn.Module, *, dtype: torch.dtype = torch.float32) -> Frozen:
    """A copy of a front-end as it is now, in real-valued operations that `torch.export` takes at any batch and length.

    It gives what `module` gives in eval mode, with a complex result as a trailing axis of real and imaginary parts.

    Args:
        module: An `STFT`, `Filterbank`, `Spectrogram`, `MelSpectrogram`, `MelFilterbank` or `GaborScattering`, or an
            `nn.Sequential` or a model of your own that calls them. Other layers are copied as they are.
        dtype: The precision that it computes in.

    Raises:
        ValueError: If some part fits only one length of signal, such as a window for each segment.

    Examples:
        >>> stft = STFT(n_fft=512, hop_length=128, win_length=400.5, learn=("win_length",))
        >>> x = torch.randn(3, 16000)
        >>> torch.allclose(freeze(stft)(x), torch.view_as_real(stft(x)), atol=1e-4)
        True
    """
    if not isinstance(module, nn.Module):
        raise ValueError(f"Give a module, such as gb.STFT(n_fft=1024), not {type(module).__name__}.")
    if dtype not in (torch.float32, torch.float64):
        raise ValueError(f"dtype={dtype} is too coarse for a front-end. Use torch.float32 or torch.float64.")
    device = next((tensor.device for tensor in module.state_dict().values() if isinstance(tensor, Tensor)), None)
    with torch.no_grad():
        steps, paired = _describe(deepcopy(module).cpu())
    return Frozen(steps, paired=paired).to(device, dtype).eval().requires_grad_(False)


def _describe(module: Any) -> tuple[list[nn.Module], bool]:
    """The steps that a module takes, and whether they leave real rows and then imaginary rows."""
    _check(module)
    steps: list[nn.Module]
    match module:
        case Frozen():
            return list(module.steps), module.paired
        case nn.Sequential() if type(module).forward is nn.Sequential.forward and len(module):
            *others, last = module
            steps, paired = _describe(last)
            return [*(step for layer in others for step in _real_steps(layer)), *steps], paired
        case STFT():
            return [ShortTime(module)], True
        case Filterbank():
            return [Correlation(module)], module.filters.is_complex()
        case Spectrogram():
            frame = module.frame
            _check(frame)
            if isinstance(frame, STFT):
                steps, paired = [ShortTime(frame, tail=False)], True
            else:
                steps, paired = _describe(frame)
            steps.append(Size(module.power, paired=paired))
            if isinstance(module, MelSpectrogram):
                steps.append(Bands(module.bands.weights(torch.float64)))
            return steps + _real_steps(module.compression), False
        case MelFilterbank():
            return [AveragedPower(module), *_real_steps(module.compression)], False
        case GaborScattering():
            return [*scattering_stages(module)], False
        case PCEN():
            return [Normalisation(module)], False
        case nn.MaxPool1d() if type(module) is nn.MaxPool1d and not module.return_indices:
            settings = module.kernel_size, module.stride, module.padding, module.dilation
            return [MaxPool(*settings, ceil_mode=module.ceil_mode)], False
        case Augmentation() | None:
            return [], False
    _freeze_within(module)
    return [module], False


def _real_steps(module: nn.Module | None) -> list[nn.Module]:
    steps, paired = _describe(module)
    if paired:
        raise ValueError(
            f"{type(module).__name__} passes complex values to another layer, and a frozen front-end has only real "
            "ones. Wrap it in gb.Spectrogram, or freeze it by itself and take its real and imaginary parts."
        )
    return steps


def _freeze_within(model: nn.Module) -> None:
    """Replace the front-ends that a model of the user's own holds."""
    for name, child in model._modules.items():  # named_children skips one that is held twice
        if isinstance(child, (*_KNOWN, Frame)):
            setattr(model, name, Frozen(_real_steps(child), paired=False))
        elif isinstance(child, nn.MaxPool1d):
            setattr(model, name, *_real_steps(child))
        elif child is not None and not isinstance(child, Augmentation):
            _freeze_within(child)


def _check(module: object) -> None:
    name = type(module).__name__
    if isinstance(module, NSGT):
        raise ValueError(
            f"{name} takes one FFT of the whole signal, so its filters change with the length. For bands on a log "
            'scale, use gb.Filterbank.gabor(..., scale="log") or gb.MelSpectrogram(..., scale="log").'
        )
    if isinstance(module, (*_KNOWN, Frame)) and type(module) not in _KNOWN:
        raise ValueError(f"{name} has no frozen form. Build the front-end from gb.STFT or gb.Filterbank.")
