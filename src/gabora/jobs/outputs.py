"""Naming the outputs of many inputs so that none takes the place of another, or of an input."""

from collections.abc import Iterator, Sequence
from itertools import count
from pathlib import Path


def output_stems(inputs: Sequence[Path], folder: Path, suffixes: Sequence[str]) -> list[Path]:
    """For each input, a path in `folder` to which `suffixes` can safely be added with `with_ending`.

    It is the input's own stem where that is free, then `STEM-2`, `STEM-3` and so on. Names that differ only in case
    count as one, as they do on some disks.
    """
    protected = {_identity(path) for path in inputs if path.exists()}
    own = {path.stem.casefold() for path in inputs}
    taken: set[str] = set()

    def names(stem: str) -> Iterator[str]:
        yield stem
        yield from (name for n in count(2) if (name := f"{stem}-{n}").casefold() not in own)

    def free(name: str) -> bool:
        outputs = [folder / (name + suffix) for suffix in suffixes]
        clash = any(path.name.casefold() in taken for path in outputs)
        return not clash and not any(path.exists() and _identity(path) in protected for path in outputs)

    stems = []
    for path in inputs:
        name = next(filter(free, names(path.stem)))
        taken.update((name + suffix).casefold() for suffix in suffixes)
        stems.append(folder / name)
    return stems


def with_ending(stem: Path, suffix: str) -> Path:
    """`stem` followed by `suffix`. Unlike `Path.with_suffix`, it keeps any dots in the stem."""
    return stem.with_name(stem.name + suffix)


def _identity(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino
