"""Detects singing with the two small networks of Dörfler's lectures, on mel bands and on adaptive filterbanks.

Run `python examples/singing_voice.py`. It tests on each song in GABORA_DATA/songs in turn, with word timings from
JamendoLyrics (Durand, Stoller and Ewert). Three songs show that the pipeline works. They cannot rank the methods.
"""

import csv
from functools import partial

import torch
from spoken_digits import DATA, show

import gabora as gb
from gabora.io.recording import open_recording
from gabora.jobs.clips import mono_blocks

SAMPLE_RATE, HOP, WINDOW, BANDS, COLUMNS = 8000, 112, 372, 80, 115  # the lectures' picture, up to 4 kHz
LENGTH = (COLUMNS - 1) * HOP
STEP, SECTION, BREATH = 1.0, 15.0, 0.15  # seconds: between clips, in a group, and around a word
SEEDS, EPOCHS = 2, 10


def excerpts(path):
    """Each clip of a song, whether there is singing at its centre, its section, and the song."""
    x = torch.cat(list(mono_blocks(open_recording(path), SAMPLE_RATE))).float()
    with path.with_suffix(".csv").open() as file:
        words = [(float(row["word_start"]), float(row["word_end"])) for row in csv.DictReader(file)]
    for number, clip in enumerate(x.unfold(0, LENGTH, round(STEP * SAMPLE_RATE))):
        centre = number * STEP + LENGTH / 2 / SAMPLE_RATE
        sung = any(start - BREATH <= centre <= end + BREATH for start, end in words)
        yield clip, "voice" if sung else "no voice", f"{path.stem} {centre // SECTION}", path.stem


def main():
    if not (songs := sorted((DATA / "songs").glob("*.mp3"))):
        raise SystemExit(f"There are no songs in {DATA / 'songs'}. Set GABORA_DATA to the folder that holds songs.")
    clips, labels, sections, folds = zip(*(row for path in songs for row in excerpts(path)), strict=True)
    sizes = {"sample_rate": SAMPLE_RATE, "length": LENGTH, "n_bands": BANDS, "hop_length": HOP, "win_length": WINDOW}
    mel = partial(gb.learn.frontend, "mel", **sizes)
    frontends = {
        "mel": mel,
        "averaged": lambda: gb.MelFilterbank(mel()),
        "learned": partial(gb.learn.frontend, "filterbank-mel", **sizes),
    }
    comparison = gb.learn.compare(
        clips,
        labels,
        sample_rate=SAMPLE_RATE,
        groups=sections,
        folds=folds,
        frontends=frontends,
        networks=["small-one", "small-two"],
        seeds=SEEDS,
        epochs=EPOCHS,
    )
    show(comparison, "singing_voice")
    print(f"{labels.count('voice') / len(labels):.1%} of {len(labels)} clips have a voice at their centre.")
    print(f"{len(songs)} songs cannot rank these methods, and the errors above treat their sections as independent.")


if __name__ == "__main__":
    main()
