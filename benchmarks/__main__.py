"""Print a Markdown table for the sweep, and for each suite: every module here with a `cases(device)` generator."""

import argparse
import importlib
import os
import pkgutil
import warnings

import torch

import benchmarks
from benchmarks.sweep import print_sweep
from benchmarks.tables import print_cases

NAMES = [module.name for module in pkgutil.iter_modules(benchmarks.__path__) if module.name != "__main__"]


def main():
    os.environ.update(KINETO_LOG_LEVEL="6", NNAUDIO_DISABLE_CITATION_REMINDER="1")  # both write between the rows
    warnings.filterwarnings("ignore", module="librosa|audiomentations|torch_audiomentations|nnAudio2")
    modules = {name: importlib.import_module(f"benchmarks.{name}") for name in NAMES}
    suites = ["sweep", *(name for name, module in modules.items() if hasattr(module, "cases"))]
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=benchmarks.__doc__)
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"any of {', '.join(suites)}; all by default")
    parser.add_argument("--device", type=torch.device, default="cpu")
    parser.add_argument("--only", nargs="+", default=[""], metavar="TEXT", help="run the rows whose name holds any")
    options = parser.parse_args()
    if unknown := set(options.suites) - set(suites):
        parser.error(f"there is no suite {min(unknown)}. Use any of {', '.join(suites)}.")
    print(f"torch {torch.__version__} on {options.device}, {torch.get_num_threads()} threads")
    for suite in options.suites or suites:
        torch.manual_seed(0)
        print(f"\n## {suite}\n")
        if suite == "sweep":
            subjects = dict(item for module in modules.values() for item in getattr(module, "SUBJECTS", {}).items())
            print_sweep(subjects, options.device, options.only)
        else:
            print_cases(modules[suite].cases(options.device), options.device, options.only)


main()
