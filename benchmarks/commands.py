"""Each command from start to finish, against the time that Python takes to import torch."""

import subprocess
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import soundfile

from benchmarks.harness import Case
from gabora.dsp.signals import EXAMPLE_RATE, example

COMMANDS = [
    "--help",
    "tune 2s.wav -o OUT",
    "tune 2s.wav --f-max 2000 -o OUT",
    "tune 20s.wav -o OUT",
    "track 20s.wav --f-min 800 --f-max 950 -o OUT",
    "isolate 20s.wav --f-max 2000 -o OUT",
    "check --random 64x512 --stride 4",
    "features 20s.wav -o OUT",
    "augment 20s.wav -o OUT",
]


def python(arguments, folder):
    with TemporaryDirectory() as output:
        words = [output if word == "OUT" else word for word in arguments]
        subprocess.run([sys.executable, *words], cwd=folder, check=True, capture_output=True)


def cases(device):
    with TemporaryDirectory() as folder:
        for seconds in (2, 20):
            soundfile.write(Path(folder, f"{seconds}s.wav"), example().repeat(seconds // 2), EXAMPLE_RATE)
        start = {"import torch": partial(python, ["-c", "import torch"], folder)}
        for command in COMMANDS:
            words = ["-m", "gabora", *command.split(), *(["--device", str(device)] if command != "--help" else [])]
            yield Case(f"`gabora {command.removesuffix(' -o OUT')}`", partial(python, words, folder), start)
