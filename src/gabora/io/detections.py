"""Labelled stretches of recordings, as CSV or as a Raven selection table."""

import csv
import re
from collections.abc import Iterable, Mapping
from typing import Any, Literal, TextIO

Format = Literal["csv", "raven"]

SUFFIXES = {"csv": ".predictions.csv", "raven": ".selections.txt"}

_HEADERS = {
    "csv": ("file", "start", "end", "label", "score"),
    "raven": (
        *("Selection", "View", "Channel", "Begin Time (s)", "End Time (s)", "Low Freq (Hz)", "High Freq (Hz)"),
        *("Begin Path", "File Offset (s)", "Label", "Score"),
    ),
}


class DetectionWriter:
    """Writes a header, and then the rows of one recording at a time. Raven's boxes reach up to `f_max` hertz."""

    def __init__(self, file: TextIO, kind: Format, f_max: float) -> None:
        self._kind, self._f_max, self._count = kind, f_max, 0
        self._writer = csv.writer(file, delimiter="\t" if kind == "raven" else ",", lineterminator="\n")
        self._writer.writerow(_HEADERS[kind])

    def write(self, path: str, detections: Iterable[Mapping[str, Any]]) -> None:
        """Add rows that have a `start` and an `end` in seconds, a `label` and a `score`."""
        for found in detections:
            self._count += 1
            start, end = (f"{found[key]:.10g}" for key in ("start", "end"))
            verdict = _inert(found["label"]), f"{found['score']:.4f}"
            if self._kind == "csv":
                self._writer.writerow((_inert(path), start, end, *verdict))
            else:
                box = start, end, 0, f"{self._f_max:g}"
                self._writer.writerow((self._count, "Spectrogram 1", 1, *box, _inert(path), start, *verdict))


def _inert(text: str) -> str:
    """Text that neither a spreadsheet nor a terminal will act on."""
    text = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
    return "'" + text if re.match(r"[=@]|[+-](?![\d.]*\w*$)", text) else text
