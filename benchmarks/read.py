"""Reading files against the library call that a user would write, which checks nothing and finds no sample rate."""

import tempfile
from functools import partial
from pathlib import Path

import librosa
import numpy as np
import pandas
import scipy.io
import soundfile

import gabora as gb
from benchmarks.harness import Case
from gabora.io.recording import open_recording

RATE = 48_000
BLOCK = 2**16


def noise(seconds, channels):
    return np.random.default_rng(0).uniform(-0.5, 0.5, (round(seconds * RATE), channels))


def audio_file(folder, suffix, seconds, channels):
    path = folder / f"{seconds}.{suffix}"
    with soundfile.SoundFile(path, "w", RATE, channels) as file:
        for block in np.array_split(noise(seconds, channels), seconds):
            file.write(block)
    return path


def audio_case(folder, suffix, seconds, channels):
    path = audio_file(folder, suffix, seconds, channels)
    peers = {
        "soundfile": partial(soundfile.read, path, dtype="float32"),
        "librosa": partial(librosa.load, path, sr=None, mono=False),
    }
    return Case(f"Read {suffix.upper()}, {seconds} s × {channels}", partial(gb.read, path), peers)


def blocks_case(folder, suffix, seconds):
    path = audio_file(folder, suffix, seconds, 1)
    starts = range(0, seconds * RATE - BLOCK, BLOCK // 2)

    def ours():
        stream = open_recording(path)
        for start in starts:
            stream.read(start, start + BLOCK)

    def theirs():
        for start in starts:
            soundfile.read(path, BLOCK, start, dtype="float32")

    return Case(f"Read {suffix.upper()} in overlapping blocks, {seconds} s", ours, {"soundfile": theirs})


def text_case(folder, seconds):
    path, x = folder / f"{seconds}.csv", noise(seconds, 2)
    np.savetxt(path, np.column_stack([np.arange(len(x)) / RATE, x]), "%.7f", ",", header="time,a,b", comments="")
    peers = {"pandas": partial(pandas.read_csv, path), "numpy": partial(np.loadtxt, path, delimiter=",", skiprows=1)}
    return Case(f"Read CSV, {len(x):,} rows", partial(gb.read, path), peers)


def array_cases(folder, seconds):
    npy, mat, x = folder / "a.npy", folder / "a.mat", noise(seconds, 1)
    np.save(npy, x)
    scipy.io.savemat(mat, {"x": x, "fs": RATE})
    yield Case(f"Read NPY, {seconds} s", partial(gb.read, npy, sample_rate=RATE), {"numpy": partial(np.load, npy)})
    yield Case(f"Read MAT, {seconds} s", partial(gb.read, mat), {"scipy": partial(scipy.io.loadmat, mat)})


def cases(device):
    if str(device) != "cpu":
        return
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        yield audio_case(folder, "wav", 1, 1)
        yield audio_case(folder, "wav", 120, 2)
        yield audio_case(folder, "flac", 30, 2)
        yield audio_case(folder, "mp3", 30, 2)
        yield blocks_case(folder, "ogg", 30)
        yield blocks_case(folder, "mp3", 60)
        yield text_case(folder, 0.1)
        yield text_case(folder, 10)
        yield from array_cases(folder, 60)
