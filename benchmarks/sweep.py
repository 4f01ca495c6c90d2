"""Every transform, loss and augmentation, both ways, on a 0.1 s clip, a training batch and ten minutes.

A module here joins with `SUBJECTS`: for each name, a function from a signal to a `Subject`, or to None if that size
makes no sense for it.
"""

import multiprocessing
from dataclasses import replace

import torch

from benchmarks import tables
from benchmarks.harness import Floor, measure, peak_bytes

SIZES = {"0.1 s": (1, 1601), "24 × 1 s": (24, 16_007), "10 min": (1, 9_600_023)}
MINUTE = (1, 960_017)
MOST_FLOORS, MOST_GROWTH = 3, 12


def print_sweep(subjects, device, only):
    sizes = [f"{size}{way}" for size in SIZES for way in ("", ", both ways")]
    tables.header("Work", "Against", *sizes, "10 min takes", "Peak MiB", "10 min over 1 min")
    for name, build in subjects.items():
        if any(text in name for text in only):
            # In a process of its own, no row finds the memory that another has left warm.
            row = multiprocessing.get_context("fork").Process(target=_print_row, args=(name, build, device))
            row.start()
            row.join()
            if row.exitcode:
                raise SystemExit(f"The row {name!r} failed.")


def _print_row(name, build, device):
    tables.row(name, *_cells(lambda shape: build(torch.randn(shape, device=device)), device))


def _cells(subject_of, device):
    against, cells = {}, []
    for shape in SIZES.values():
        subject = subject_of(shape)
        for backward in (False, True):
            if subject is None or (backward and not subject.differentiable):
                cells.append("")
                continue
            result = measure(subject.case("", backward=backward), device)
            against[result.name.removeprefix("2 × ")] = None
            met = result.meets(MOST_FLOORS if result.floor else 1)
            cells.append(_marked(tables.ratio(result.ratio, floor=result.floor), met))
    if subject is None:
        return ", ".join(against), *cells, "", "", ""
    long = subject.case("")
    growth = measure(replace(long, against=Floor("a tenth", subject_of(MINUTE).case("").ours), foreign=False), device)
    memory = f"{peak_bytes(long.ours, device) / 2**20:,.0f}"
    grown = _marked(tables.ratio(growth.ratio, floor=True), growth.meets(MOST_GROWTH))
    return ", ".join(against), *cells, tables.duration(growth.ours), memory, grown


def _marked(text, met):
    return text if met else f"**{text}**"
