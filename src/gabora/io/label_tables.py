"""Tables of labelled clips: a header, then a path and a label in each row."""

import csv
import io
import math
import re
from dataclasses import dataclass
from pathlib import Path

import pandas

from gabora.io.formats.cells import numbers
from gabora.io.formats.labels import label_of, seconds_per, with_suffix_as_unit
from gabora.io.formats.layout import split
from gabora.io.formats.text import as_utf8

LARGEST = 2**28

_HEAD_LINES = 100
# The names that each column may have, the surest first. Case, spaces, signs and a unit of time do not count.
_COLUMNS = {
    "path": ("path", "filepath", "beginpath", "file", "filename", "fname", "beginfile", "recording"),
    "label": ("label", "class", "category", "species", "target"),
    "group": ("group", "speaker", "speakerid", "machine", "machineid", "subject", "subjectid"),
    "fold": ("fold", "split"),
    "start": ("start", "starttime", "begin", "begintime", "onset"),
    "end": ("end", "endtime", "stop", "stoptime"),
}


@dataclass(frozen=True)
class Entry:
    """A labelled clip: a file, or its stretch from `start` to `end` in seconds."""

    path: Path
    label: str
    group: str | None = None
    fold: str | None = None
    start: float = 0.0
    end: float | None = None


def read_label_table(path: Path, root: Path | None = None) -> list[Entry]:
    """The rows of a table of delimited text. Paths in it are relative to `root`, by default its own folder."""
    if not path.is_file() or path.stat().st_size > LARGEST:
        raise ValueError(f"{path} is neither a folder of clips nor a table of labels of up to {LARGEST >> 20} MB.")
    try:
        header, rows = _rows(io.StringIO(as_utf8(path).decode(), newline=None).readlines())
        columns = _places(header)
        cells = {name: [row[at] if at < len(row) else "" for row in rows.values()] for name, at in columns.items()}
        return _entries(cells, list(rows), _seconds_per_unit(header), root or path.parent)
    except (ValueError, csv.Error) as error:
        raise ValueError(f"{path}: {error}") from error


def _rows(lines: list[str]) -> tuple[list[str], dict[int, list[str]]]:
    """The header, and the cells of each row by its line number."""
    headers = ((n, separator) for n in range(min(len(lines), _HEAD_LINES)) for separator in ",;\t|")
    found = next(((n, s) for n, s in headers if {"path", "label"} <= set(_places(split(lines[n], s)))), None)
    if found is None:
        raise ValueError("No line names a path and a label column. Begin the table with: path,label")
    first, separator = found
    header, rows = split(lines[first], separator), {}
    reader = csv.reader(lines[first + 1 :], delimiter=separator, skipinitialspace=separator != "\t", strict=True)
    for cells in reader:
        row, line = [cell.strip() for cell in cells], first + 1 + reader.line_num
        if any(row[len(header) :]):
            raise ValueError(f"Line {line} has more cells than the header. Put quotes around text with {separator!r}.")
        if any(row) and row[: len(header)] != header and not (row[0].startswith("#") and not any(row[1:])):
            rows[line] = row
    if not rows:
        raise ValueError("There are no rows under the header. Add a path and a label for each clip.")
    return header, rows


def _places(header: list[str]) -> dict[str, int]:
    keys = [re.sub(r"[^a-z]", "", with_suffix_as_unit(label_of(cell)).name.casefold()) for cell in header]
    present = {name: [keys.index(alias) for alias in aliases if alias in keys] for name, aliases in _COLUMNS.items()}
    return {name: places[0] for name, places in present.items() if places}


def _seconds_per_unit(header: list[str]) -> float:
    """The unit of the start and end columns."""
    columns = _places(header)
    named = [header[columns[name]] for name in ("start", "end") if name in columns]
    unread = [] if named else [cell for cell in header if re.match(r"(start|begin)(?!.*(path|file))", cell.casefold())]
    sizes = {seconds_per(with_suffix_as_unit(label_of(cell)).unit or "s") for cell in named} or {1.0}
    if unread or len(sizes) > 1 or (size := sizes.pop()) is None:
        raise ValueError(f"The column {(unread or named)[0]!r} is not understood. Give start and end, both in seconds.")
    return size


def _entries(cells: dict[str, list[str]], lines: list[int], unit: float, root: Path) -> list[Entry]:
    cells = {name: column for name, column in cells.items() if any(column) or name in ("path", "label")}
    if ("start" in cells) != ("end" in cells):
        raise ValueError("A stretch needs both a start and an end column, in seconds. Add the other, or remove it.")
    for name in ("path", "label", "group", "fold"):
        if "" in cells.get(name, ()):
            raise ValueError(f"Line {lines[cells[name].index('')]} has no {name}. Fill it in, or remove the line.")
    times = pandas.Series([*cells.get("start", ()), *cells.get("end", ())], dtype=str)  # together, for one decimal mark
    seconds = (
        (unit * numbers(times, None, lambda row: f"line {lines[row % len(lines)]}")).tolist() if len(times) else []
    )
    entries = []
    for row, line in enumerate(lines):
        start, end = seconds[row :: len(lines)] or (math.nan, math.nan)
        start = 0.0 if math.isnan(start) and math.isnan(end) else start
        if not 0 <= start < math.inf or end <= start or end == math.inf:
            raise ValueError(f"Line {line} runs from {start:g} to {end:g} s. Give a start from 0, and a later end.")
        group, fold = (cells[name][row] if name in cells else None for name in ("group", "fold"))
        path = root / cells["path"][row].replace("\\", "/")
        entries.append(Entry(path, cells["label"][row], group, fold, start, None if math.isnan(end) else end))
    return entries
