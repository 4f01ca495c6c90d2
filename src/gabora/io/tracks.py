"""Frequency tracks as CSV: a header, then one row for each instant."""

import csv
from collections.abc import Mapping
from os import PathLike
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

TIME, FREQUENCY = "time_s", "frequency_hz"


def write_track(path: str | PathLike[str], times: Tensor, hertz: Tensor, others: Mapping[str, Tensor]) -> None:
    """Write the columns `time_s` and `frequency_hz`, then `others` under their own names."""
    table = torch.stack([column.double().cpu() for column in (times, hertz, *others.values())], 1)
    formats = ["%.13g", "%.10g", *["%.8g"] * len(others)]
    np.savetxt(path, table.numpy(), formats, ",", header=",".join([TIME, FREQUENCY, *others]), comments="")


def read_track(path: str | PathLike[str]) -> tuple[Tensor, Tensor]:
    """The `time_s` and `frequency_hz` columns of a CSV file such as `gabora track` writes, in float64."""
    try:
        with Path(path).open(encoding="utf-8-sig", newline="") as file:
            rows = [(float(row[TIME]), float(row[FREQUENCY])) for row in csv.DictReader(file, skipinitialspace=True)]
    except (KeyError, TypeError, ValueError, csv.Error) as error:
        raise ValueError(
            f"{path} is not a track. Give a CSV file with numbers under {TIME} and {FREQUENCY}, as gabora track writes."
        ) from error
    times, hertz = torch.tensor(rows, dtype=torch.float64).reshape(-1, 2).T.contiguous()
    if not (rows and times.isfinite().all() and hertz.isfinite().all() and (times.diff() > 0).all()):
        raise ValueError(f"{path} is not a track. It needs at least one row, finite numbers, and times that increase.")
    return times, hertz
