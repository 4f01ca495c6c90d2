"""Which augmentation helps when there is little data (Halvdansson), for a CNN and a transformer.

Run `python examples/little_data.py` for the spoken digits, or give the folder of Speech Commands and its sizes:
`python examples/little_data.py speech_commands_v0.02 --per-class 100 300 1000 --epochs 30 30 30`.
"""

import argparse
import sys
from pathlib import Path

from spoken_digits import digits, show

import gabora as gb
from gabora.jobs.compare import prepare

AUGMENT = {
    "noise": "noise",
    "specaugment": "specaugment",
    "blur": "blur",
    "spectrogram-blur": "spectrogram-blur",
    "noise+specaugment": "noise+specaugment",
    "both blurs": "blur+spectrogram-blur",
    "all": "blur+noise+spectrogram-blur+specaugment",
}


def from_folder(folder):
    """Arguments for `gb.learn.compare` from a folder for each class. In Speech Commands, speakers are the groups."""
    clips, labelling = prepare(folder, Path("out"), on_problem=lambda *problem: print(*problem, file=sys.stderr))
    labels = [entry.label for entry in clips.entries]
    return {"clips": clips.samples, "labels": labels, "groups": labelling.groups, "sample_rate": clips.sample_rate}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path)
    parser.add_argument("--per-class", nargs="+", type=int, default=[5, 15, 45])
    parser.add_argument("--epochs", nargs="+", type=int, default=[30, 25, 12], help="one for each size")
    parser.add_argument("--seeds", type=int, default=4)
    options = parser.parse_args()
    if len(options.epochs) != len(options.per_class):
        parser.error("give as many numbers to --epochs as to --per-class")
    data = from_folder(options.folder) if options.folder else digits()
    for per_class, epochs in zip(options.per_class, options.epochs, strict=True):
        print(f"\n{per_class} clips from each class")
        effort = {"per_class": per_class, "epochs": epochs, "seeds": options.seeds}
        comparison = gb.learn.compare(
            **data, frontends="mel", augment=AUGMENT, networks=["cnn", "transformer"], **effort
        )
        show(comparison, f"little_data/{per_class}")


if __name__ == "__main__":
    main()
