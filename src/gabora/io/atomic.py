"""Files that appear whole or not at all."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path


@contextmanager
def atomic(path: str | PathLike[str], *, tag: str = "") -> Iterator[Path]:
    """Give a hidden path to write to, which takes the place of `path` only if the block finishes.

    It keeps the suffix, from which writers choose their format. Missing folders are made. Open several in one `with`
    statement, and none of the files appears unless all were written.
    """
    path = Path(path)
    if path.is_dir():
        raise IsADirectoryError(f"{path} is a folder, so a file cannot be written there.")
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".partial-{tag}{secrets.token_hex(8)}{path.suffix}")
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def discard_drafts(folder: Path, tag: str) -> None:
    """Remove what processes that were killed left of the files that they were writing with this `tag`."""
    for draft in folder.glob(f".partial-{tag}*"):
        draft.unlink(missing_ok=True)
