"""Finding the recordings in folders, and mirroring their tree in a folder of outputs."""

import os
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from gabora.io.recording import is_recording
from gabora.jobs.outputs import output_stems


def find_recordings(folder: Path, *, audio_only: bool = False, skip: Path | None = None) -> list[Path]:
    """The recordings at any depth in a folder, sorted, leaving out what is hidden and the folder `skip`.

    Links are followed, each folder once. A folder that cannot be listed counts as a recording, so that it is reported
    like any other unreadable input.
    """
    found: list[Path] = []
    seen = {os.path.realpath(skip)} if skip else set()
    for root, folders, files in os.walk(folder, onerror=lambda e: found.append(Path(e.filename)), followlinks=True):
        if (real := os.path.realpath(root)) in seen:
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        found.extend(Path(root, name) for name in files if is_recording(name, audio_only=audio_only))
    return sorted(found)


def mirror(
    inputs: Sequence[Path], output: Path, suffixes: Sequence[str], *, audio_only: bool = False
) -> list[tuple[Path, Path]]:
    """Each recording among files and folders, with the stem of its outputs, for `with_ending` to add `suffixes` to.

    A file's outputs lie directly in `output`. A folder's tree is repeated there, under the folder's own name if several
    folders are given. No output takes the place of another, or of an input.
    """
    several = sum(path.is_dir() for path in inputs) > 1
    targets: dict[Path, Path] = {}
    for given in inputs:
        if not given.is_dir():
            targets.setdefault(given, output)
            continue
        if output.exists() and output.samefile(given):
            raise ValueError(
                f"Outputs in {given} would be read as inputs. Use another folder, such as {given / 'out'}."
            )
        if not (paths := find_recordings(given, audio_only=audio_only, skip=output)):
            raise ValueError(f"{given} holds no {'audio files' if audio_only else 'recordings'}.")
        top = output / (given.resolve().name if given.name in ("", "..") else given.name) if several else output
        for path in paths:
            targets.setdefault(path, top / path.relative_to(given).parent)

    arriving, resident = defaultdict(list), defaultdict(list)
    for path, folder in targets.items():
        arriving[folder].append(path)
        resident[Path(os.path.realpath(path)).parent].append(path)
    stems: dict[Path, Path] = {}
    for folder, paths in arriving.items():
        # Inputs that already lie in the folder are named last, only so that they are protected.
        named = output_stems([*paths, *resident[Path(os.path.realpath(folder))]], folder, suffixes)
        stems.update(zip(paths, named, strict=False))
    return [(path, stems[path]) for path in targets]
