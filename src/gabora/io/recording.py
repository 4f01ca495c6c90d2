"""Reading recordings, whole or a block at a time."""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import soundfile
import torch
from torch import Tensor

_SUFFIXES = ".wav .wave .w64 .rf64 .bwf .flac .ogg .oga .opus .mp3 .aif .aiff .aifc .au .caf .npy .npz .mat .h5 .hdf5"
_SUFFIXES += " .tdms .lvm .csv .tsv .txt"


def is_recording(path: str | PathLike[str], *, audio_only: bool = False) -> bool:
    """Whether a file found in a folder is named like a recording. Hidden files are not.

    With `audio_only`, arrays and text do not count: beside audio they are more often labels or notes.
    """
    path = Path(path)
    suffixes = _SUFFIXES.split()[: 15 if audio_only else None]
    return path.suffix.lower() in suffixes and not path.name.startswith(".")


@dataclass(frozen=True)
class Recording:
    """Samples as they were stored: never resampled, mixed or normalised.

    Attributes:
        samples: `(channels, time)`.
        sample_rate: In hertz.
    """

    samples: Tensor
    sample_rate: float


@dataclass(frozen=True)
class Stream:
    """The chosen channels and stretch of a recording, read on demand.

    Attributes:
        path: The file.
        sample_rate: In hertz.
        length: The number of samples in the stretch.
        offset: The first sample of the stretch within the file.
        channels: The numbers of the chosen channels.
        names: The name of every channel in the file.
        unit: The physical unit of the first chosen channel, if the file gives one.
        note: Where there was a choice, what was used and how to pick another.
    """

    path: Path
    sample_rate: float
    length: int
    offset: int
    channels: tuple[int, ...]
    names: tuple[str, ...]
    unit: str | None = None
    note: str | None = None

    def read(self, start: int, stop: int) -> Tensor:
        """Samples `start` to `stop` of the stretch, `(channels, time)`."""
        data, _ = soundfile.read(
            self.path, start=self.offset + start, stop=self.offset + stop, dtype="float32", always_2d=True
        )
        return torch.from_numpy(data.T[list(self.channels)])


def open_recording(
    path: str | PathLike[str],
    *,
    sample_rate: float | None = None,
    channel: int | str | None = None,
    variable: str | None = None,
    start: float = 0.0,
    duration: float | None = None,
    single: bool = False,
) -> Stream:
    """Open a recording without reading its samples. With `single`, no `channel` means the first, not all."""
    try:
        info = soundfile.info(path)
    except soundfile.LibsndfileError as error:
        raise ValueError(error.error_string) from error
    rate = sample_rate or info.samplerate
    offset = round(start * rate)
    length = min(info.frames - offset, info.frames if duration is None else round(duration * rate))
    channels = tuple(range(1 if single else info.channels)) if channel is None else (int(channel),)
    return Stream(Path(path), rate, length, offset, channels, tuple(map(str, range(info.channels))))


def read(
    path: str | PathLike[str],
    *,
    sample_rate: float | None = None,
    channel: int | str | None = None,
    variable: str | None = None,
    start: float = 0.0,
    duration: float | None = None,
) -> Recording:
    """Read a recording. `start` and `duration` are in seconds."""
    stream = open_recording(
        path, sample_rate=sample_rate, channel=channel, variable=variable, start=start, duration=duration
    )
    return Recording(stream.read(0, stream.length), stream.sample_rate)
