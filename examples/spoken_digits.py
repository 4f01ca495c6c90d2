"""What the experiments on the Free Spoken Digit Dataset (CC BY-SA 4.0, in GABORA_DATA) share. It does nothing alone."""

import json
import os
from pathlib import Path

import gabora as gb
from gabora.plot.comparisons import accuracy_figure, filters_figure, training_figure

DATA = Path(os.environ.get("GABORA_DATA", "../shared/data"))
SAMPLE_RATE, LENGTH = 8000, 5300  # that holds 19 in 20 clips whole


def digits():
    """Arguments for `gb.learn.compare`. Takes 0-4 are the official test set, and 5-9 serve for validation."""
    paths = sorted((DATA / "fsdd").glob("*.wav"))
    if not paths:
        raise SystemExit(f"There are no clips in {DATA / 'fsdd'}. Set GABORA_DATA to the folder that holds fsdd.")
    takes = [int(path.stem.split("_")[2]) for path in paths]
    return {
        "clips": [gb.read(path).samples[0] for path in paths],
        "labels": [path.stem[0] for path in paths],
        "folds": ["test" if take < 5 else "validation" if take < 10 else "train" for take in takes],
        "sample_rate": SAMPLE_RATE,
    }


def show(comparison, name):
    """Print the table, and write the results and their plots to out/."""
    print(comparison, flush=True)
    out = Path("out", name)
    out.mkdir(parents=True, exist_ok=True)
    (out / "results.json").write_text(json.dumps(comparison.results))
    for stem, draw in {"accuracy": accuracy_figure, "training": training_figure, "filters": filters_figure}.items():
        draw(comparison).savefig(out / f"{stem}.png")
