"""Options that several commands share."""

import math
from pathlib import Path
from typing import Annotated

import typer


def positive(value: float | None) -> float | None:
    """Refuse a number that is not above zero and finite."""
    if value is not None and not 0 < value < math.inf:
        raise typer.BadParameter(f"{value:g} is not a positive number.")
    return value


def not_negative(value: float | None) -> float | None:
    """Refuse a number that is below zero or not finite."""
    return value if value == 0 else positive(value)


def orders(text: str) -> tuple[float, ...]:
    """The numbers that `--orders` lists."""
    try:
        return tuple(map(float, text.split(",")))
    except ValueError as error:
        raise typer.BadParameter(f"--orders {text} is not a list of numbers, such as 1,2,3.") from error


def _usable(device: str) -> str:
    if device != "cpu":
        import torch

        try:
            torch.zeros(1, dtype=torch.float64, device=device).item()
        except Exception as error:  # each back end fails in its own way
            raise typer.BadParameter(f"torch cannot compute on {device!r} here. Use cpu.") from error
    return device


_READING = "Reading"

Output = Annotated[Path, typer.Option("--output", "-o", file_okay=False, help="The folder to write to.")]
Json = Annotated[bool, typer.Option("--json", help="Print results as JSON, one object a line.")]
Device = Annotated[str, typer.Option(callback=_usable, help="Where to compute, such as cpu or cuda.")]
Scheduler = Annotated[str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask cluster.")]
SampleRate = Annotated[
    float | None, typer.Option(callback=positive, help="In hertz. Overrides the file's.", rich_help_panel=_READING)
]
Channel = Annotated[str | None, typer.Option(help="A name, or a number from 0.", rich_help_panel=_READING)]
Variable = Annotated[
    str | None,
    typer.Option(help="The name or path of the signal in a file that holds several.", rich_help_panel=_READING),
]
Start = Annotated[float, typer.Option(callback=not_negative, help="Seconds to skip.", rich_help_panel=_READING)]
Duration = Annotated[float | None, typer.Option(callback=positive, help="Seconds to read.", rich_help_panel=_READING)]
