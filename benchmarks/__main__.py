"""Print a Markdown table for each suite: every module here with a `cases(device)` generator."""

import argparse
import importlib
import pkgutil

import torch

import benchmarks
from benchmarks.harness import peak_bytes, timings

SUITES = [
    module.name
    for module in pkgutil.iter_modules(benchmarks.__path__)
    if module.name not in ("harness", "hour", "__main__")
]


def duration(seconds):
    return f"{seconds:.2f} s" if seconds >= 1 else f"{seconds * 1e3:.3g} ms"


def comparison(ratio, case):
    if case.cost:
        return f"costs {1 / ratio:.3g}"
    return f"{ratio:,.0f}x" if ratio >= 100 else f"{ratio:.{3 if ratio > 10 else 2}g}x"


def row(case, device):
    ours, *others = timings([case.ours, *case.peers.values()], device, pause=0 if case.cost else 0.15)
    theirs, peer = min(zip(others, case.peers, strict=True))
    result = comparison(theirs / ours, case)
    if case.memory:
        mine, its = (peak_bytes(work, device) / 2**20 for work in (case.ours, case.peers[peer]))
        result += f"; memory {mine:.0f} against {its:.0f} MiB"
    target = ""
    if case.target is not None:
        target = comparison(case.target, case).replace("costs", "at most") + " (missed)" * (theirs / ours < case.target)
    return f"| {case.work} | {duration(ours)} | {peer} | {duration(theirs)} | {result} | {target} |"


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=benchmarks.__doc__)
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"any of {', '.join(SUITES)}; all by default")
    parser.add_argument("--device", type=torch.device, default="cpu")
    parser.add_argument("--only", default="", metavar="TEXT", help="run only the cases whose name holds this")
    options = parser.parse_args()
    print(f"torch {torch.__version__} on {options.device}, {torch.get_num_threads()} threads")
    for suite in options.suites or SUITES:
        torch.manual_seed(0)
        print(f"\n## {suite}\n\n| Work | gabora | Against | Its time | Ratio | Target |\n|---|---|---|---|---|---|")
        for case in importlib.import_module(f"benchmarks.{suite}").cases(options.device):
            if options.only in case.work:
                print(row(case, options.device), flush=True)


main()
