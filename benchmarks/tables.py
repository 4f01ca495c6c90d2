"""Results as Markdown."""

from benchmarks.harness import measure, peak_bytes


def header(*names):
    print(f"| {' | '.join(names)} |\n{'|---' * len(names)}|", flush=True)


def row(*cells):
    print(f"| {' | '.join(cells)} |", flush=True)


def duration(seconds):
    return f"{seconds:.2f} s" if seconds >= 1 else f"{seconds * 1e3:.3g} ms"


def ratio(value, *, floor):
    """A speed-up ends in x. A cost in floors is a plain number."""
    return (f"{value:,.0f}" if value >= 10 else f"{value:.2g}") + "x" * (not floor)


def print_cases(cases, device, only):
    header("Work", "gabora", "Against", "Its time", "Ratio", "Target")
    for case in cases:
        if not any(text in case.work for text in only):
            continue
        result = measure(case, device)
        found = "costs " * result.floor + ratio(result.ratio, floor=result.floor)
        if case.memory:
            mine, its = (peak_bytes(work, device) / 2**20 for work in (case.ours, case.against[result.name]))
            found += f"; memory {mine:.0f} against {its:.0f} MiB"
        target = ""
        if case.target is not None:
            target = "at most " * result.floor + ratio(case.target, floor=result.floor)
            target += " (missed)" * (not result.meets(case.target))
        row(case.work, duration(result.ours), result.name, duration(result.theirs), found, target)
