"""The `gabora` command.

Each public module here is one command: a function of the same name that parses, calls the library and prints. They
import the library inside that function, so that `--help` does not wait for torch.
"""

import importlib
import os
import pkgutil
import signal
import sys
from collections.abc import Sequence
from importlib.metadata import version
from typing import Annotated

import typer

from gabora.cli._console import FAILURES, complain, describe

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode="markdown")


@app.callback(invoke_without_command=True)
def gabora(
    context: typer.Context, show_version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False
) -> None:
    """Time-frequency transforms that tune themselves, invert exactly and state how stable they are."""
    if show_version:
        print(version("gabora"))
        raise typer.Exit
    if context.invoked_subcommand is None:
        print(context.get_help())


for _module in pkgutil.iter_modules(__path__):
    if not _module.name.startswith("_"):
        app.command()(getattr(importlib.import_module(f"{__name__}.{_module.name}"), _module.name))


def run(arguments: Sequence[str]) -> int:
    """Run a command line and give its exit status: 0 done, 1 some input failed, 2 bad usage."""
    try:
        return app(list(arguments), prog_name="gabora", standalone_mode=False) or 0
    except typer.TyperException as error:
        complain(getattr(error, "format_message", error.__str__)())
        return 2
    except FAILURES as error:
        complain(describe(error))
        return 1


def main() -> None:
    """The entry point."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # unwind, so that unfinished files are removed
    # By default torch's idle threads spin for milliseconds, and two commands at once then run thirty times slower.
    os.environ.setdefault("GOMP_SPINCOUNT", "3000")
    sys.exit(run(sys.argv[1:]))
