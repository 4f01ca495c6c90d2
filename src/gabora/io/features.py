"""Feature files: NumPy archives that record the settings which made them."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

import numpy as np
from torch import Tensor

from gabora.io.arrays import write_npz

SUFFIX = ".npz"


def write_features(path: Path, arrays: Mapping[str, Tensor], settings: Mapping[str, Any]) -> None:
    """Write the arrays, and under the name `settings` a string of JSON."""
    write_npz(path, arrays, settings=json.dumps(settings))


def read_settings(path: Path) -> Any:
    """The settings in a feature file, or None if it is missing or damaged. Refuses an archive of another origin."""
    try:
        with ZipFile(path) as archive:
            if not {"features.npy", "settings.npy"} <= set(archive.namelist()):
                raise FileExistsError(f"{path} exists and holds other data. Move it, or write to another folder.")
            with archive.open("settings.npy") as member:
                return json.loads(str(np.lib.format.read_array(member)))
    except (FileNotFoundError, BadZipFile, ValueError):
        return None
