"""Bringing recordings of any length, rate and channel count to the form that a classifier takes."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median_low

import soxr
import torch
from torch import Tensor

from gabora.dsp.source import Progress, no_progress
from gabora.io.label_tables import Entry
from gabora.io.recording import Stream
from gabora.jobs.inputs import Selection
from gabora.jobs.labelling import Problem
from gabora.learn.classifier import levelled
from gabora.learn.dataset import MIN_LENGTH, check_size, fitted, usual_length

MAX_LENGTH = 2**22

_BLOCK = 2**20
_LONGEST_READ = 2**28


@dataclass(frozen=True)
class Clips:
    """Clips of one length and rate.

    Attributes:
        samples: `(item, time)`, each with a peak of one.
        sample_rate: In hertz.
        entries: Where each came from.
        problems: Those that could not be read.
        notes: What was done to bring them to one form.
    """

    samples: Tensor
    sample_rate: float
    entries: list[Entry]
    problems: list[Problem]
    notes: list[str]


@dataclass(frozen=True)
class _Header:
    sample_rate: float
    length: int
    channels: int
    note: str | None


def mono_blocks(stream: Stream, sample_rate: float) -> Iterator[Tensor]:
    """The mean of a stream's channels at `sample_rate`, in float64, a block at a time. Refuses NaN and infinity."""
    same = sample_rate == stream.sample_rate
    resampler = None if same else soxr.ResampleStream(stream.sample_rate, sample_rate, 1, "float64", "VHQ")
    size = max(1, int(_BLOCK * min(1, stream.sample_rate / sample_rate)))
    for start in range(0, stream.length, size):
        block = stream.read(start, start + size)
        if block.is_complex():
            raise ValueError("Its samples are complex. Save their real part, or their modulus.")
        block = block.double().mean(0)
        if not (finite := block.isfinite()).all():
            sample = stream.offset + start + int(finite.int().argmin())
            raise ValueError(f"Sample {sample} (at {sample / stream.sample_rate:.6g} s) is NaN or infinite. Repair it.")
        last = start + size >= stream.length
        yield block if resampler is None else torch.from_numpy(resampler.resample_chunk(block.numpy(), last))


def read_clips(
    entries: Sequence[Entry],
    selection: Selection,
    *,
    resample: float | None = None,
    clip_duration: float | None = None,
    progress: Progress = no_progress,
) -> Clips:
    """Read every clip that can be read, at the rate `resample` and for `clip_duration` seconds.

    By default the rate is the lowest that is usual for any class, so that bandwidth does not give a class away, and the
    duration holds 19 in 20 of the clips whole.
    """
    headers: dict[Entry, _Header] = {}
    problems: list[Problem] = []
    for number, entry in enumerate(entries):
        progress("reading", number / len(entries) / 2)
        try:
            stream = _open(entry, selection)
            headers[entry] = _Header(stream.sample_rate, stream.length, len(stream.channels), stream.note)
        except (ValueError, OSError) as error:
            problems.append(_problem(entry, error))
    _check_some(headers, problems)
    rate = resample or _usual_rate(headers)
    lengths = {entry: round(header.length * rate / header.sample_rate) for entry, header in headers.items()}
    length = round(clip_duration * rate) if clip_duration else usual_length(list(lengths.values()))
    if not MIN_LENGTH <= length <= MAX_LENGTH:
        raise ValueError(
            f"A clip would have {length:,} samples, and the range is {MIN_LENGTH} to {MAX_LENGTH:,}. Give another "
            "--clip-duration, or list stretches of long recordings in a table with start and end columns."
        )
    check_size(len(headers), length)
    samples, kept = torch.empty(len(headers), length), list[Entry]()
    for entry in headers:
        progress("reading", (1 + len(kept) / len(headers)) / 2)
        try:
            if lengths[entry] > _LONGEST_READ:
                raise ValueError("It is too long for one clip. List stretches of it in a table, with start and end.")
            samples[len(kept)] = levelled(fitted(torch.cat(list(mono_blocks(_open(entry, selection), rate))), length))
            kept.append(entry)
        except (ValueError, OSError) as error:
            problems.append(_problem(entry, error))
    _check_some(kept, problems)
    notes = _notes([headers[entry] for entry in kept], [lengths[entry] for entry in kept], rate, length)
    if repeats := len(entries) - len(set(entries)):
        notes.append(f"{repeats} clips were listed twice, and are used once.")
    return Clips(samples[: len(kept)], rate, kept, problems, notes)


def _open(entry: Entry, selection: Selection) -> Stream:
    duration = None if entry.end is None else entry.end - entry.start
    return replace(selection, start=entry.start, duration=duration).open(entry.path)


def _problem(entry: Entry, error: Exception) -> tuple[Path, str]:
    return entry.path, getattr(error, "strerror", None) or str(error)


def _check_some(read: Sequence[Entry] | dict[Entry, _Header], problems: list[Problem]) -> None:
    if not read:
        raise ValueError(f"No clip can be read. The first is {problems[0][0]}: {problems[0][1]}")


def _usual_rate(headers: dict[Entry, _Header]) -> float:
    rates = defaultdict(list)
    for entry, header in headers.items():
        rates[entry.label].append(header.sample_rate)
    return min(map(median_low, rates.values()))


def _notes(headers: list[_Header], lengths: list[int], rate: float, length: int) -> list[str]:
    rates = Counter(header.sample_rate for header in headers if header.sample_rate != rate)
    sources = ", ".join(f"{other:g}" for other, _ in rates.most_common(5)) + ", ..." * (len(rates) > 5)
    counts = {
        f"resampled from {sources} Hz": rates.total(),
        "mixed to one channel": sum(header.channels > 1 for header in headers),
        "padded with silence on both sides": sum(n < length for n in lengths),
        "cut to their loudest stretch": sum(n > length for n in lengths),
    }
    changes = "".join(f" {count:,} were {change}." for change, count in counts.items() if count)
    choices = Counter(header.note for header in headers if header.note)
    return [
        f"{len(headers):,} clips of {length / rate:.3g} s at {rate:g} Hz, each scaled to one level.{changes}",
        *(f"In {count:,} clips: {note}" for note, count in choices.most_common(3)),
    ]
