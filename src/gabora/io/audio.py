"""Writing sound as floating-point WAV, which keeps its level and never clips."""

import os
import struct
from collections.abc import Iterable
from itertools import chain
from pathlib import Path

import soundfile
import torch
from torch import Tensor

from gabora.dsp.precision import working
from gabora.io.atomic import atomic

_RATE_ERROR = 1e-4  # a sixth of a cent, and about the accuracy of a recorder's clock
_MAX_RATE = 2**31 - 1
_MAX_CHANNELS = 1024
_MAX_WAV_BYTES = 2**32 - 2**16


def wav_rate(sample_rate: float) -> int:
    """The whole number of hertz that a WAV file stores for a rate. Refuses to change it by more than 0.01%."""
    if not 0 < sample_rate <= _MAX_RATE:
        raise ValueError(f"A WAV file holds rates from 1 to {_MAX_RATE} Hz, not {sample_rate:g}. Give another rate.")
    whole = max(1, round(sample_rate))
    if abs(whole - sample_rate) > _RATE_ERROR * sample_rate:
        raise ValueError(
            f"A WAV file holds only a whole number of hertz, and {sample_rate:.9g} Hz is not close to one. "
            f"Use --sample-rate {whole} to treat the signal as having that rate."
        )
    return whole


def write_audio(path: str | os.PathLike[str], samples: Tensor, sample_rate: float) -> int:
    """Write `(channels, time)` or `(time,)` as WAV, in 64 bits for float64 and otherwise in 32.

    The file appears whole or not at all, and the same sound always gives the same bytes.

    Returns:
        The rate that the file states: see `wav_rate`.
    """
    samples = torch.atleast_2d(working(samples))
    return write_audio_blocks(path, [samples], sample_rate, samples.shape[-1])


def write_audio_blocks(path: str | os.PathLike[str], blocks: Iterable[Tensor], sample_rate: float, length: int) -> int:
    """`write_audio` for consecutive blocks `(channels, time)` of `length` samples in all. Past 4 GB it writes RF64."""
    rate, blocks = wav_rate(sample_rate), iter(blocks)
    first = next(blocks)
    if first.is_complex():
        raise ValueError("A WAV file cannot hold a complex signal. Write its real and imaginary parts as two channels.")
    if first.ndim != 2 or not 1 <= len(first) <= _MAX_CHANNELS:
        raise ValueError(
            f"The sound has shape {tuple(first.shape)}. Give (channels, time), with 1 to {_MAX_CHANNELS} channels."
        )
    subtype = "DOUBLE" if first.dtype is torch.float64 else "FLOAT"
    layout = "WAV" if length * len(first) * first.element_size() <= _MAX_WAV_BYTES else "RF64"
    try:
        with atomic(path) as draft:
            with soundfile.SoundFile(draft, "w", rate, len(first), subtype, format=layout) as file:
                for block in chain([first], blocks):
                    file.write(block.T.numpy(force=True))
            _clear_timestamp(draft)
    except soundfile.LibsndfileError as error:
        raise OSError(f"{path} could not be written. Check that its folder is writable and has room.") from error
    return rate


def _clear_timestamp(path: Path) -> None:
    """Zero the time of writing, which libsndfile puts after the version number in a PEAK chunk before the samples."""
    with path.open("r+b") as file:
        file.seek(12)  # past "RIFF", the size and "WAVE"
        while True:
            name, size = struct.unpack("<4sI", file.read(8))
            if name == b"data":
                return
            if name == b"PEAK":
                file.seek(4, os.SEEK_CUR)
                file.write(bytes(4))
                return
            file.seek(size + size % 2, os.SEEK_CUR)
