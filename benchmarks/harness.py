"""Timing two functions against each other."""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch.profiler import ProfilerActivity, profile

Work = Callable[[], object]


@dataclass
class Case:
    """Our way of doing some work, and the rivals' ways. `target` is the least speed-up wanted over the fastest."""

    work: str
    ours: Work
    peers: dict[str, Work]
    target: float | None = None
    memory: bool = False

    @property
    def cost(self) -> bool:
        """Whether the peer is a yardstick that the work is measured in, not a rival."""
        return self.target is not None and self.target < 0.5


def timings(
    works: list[Work], device: torch.device, *, pause: float, seconds: float = 0.9, rounds: int = 3
) -> list[float]:
    """The median time of each work. They take turns, so that a busy moment hits all alike.

    The `pause` before each turn lets the last one's threads stop spinning: a peer's own pool would take a core.
    """
    samples = [[] for _ in works]
    for work in works:
        _once(work, device)
    for _ in range(rounds):
        for work, taken in zip(works, samples, strict=True):
            time.sleep(pause)
            end = time.perf_counter() + seconds / rounds / len(works)
            taken.append(_once(work, device))
            while time.perf_counter() < end:
                taken.append(_once(work, device))
    return [statistics.median(taken) for taken in samples]


def peak_bytes(work: Work, device: torch.device) -> int:
    """The most memory that torch's allocator holds at once during the work."""
    if device.type == "cuda":
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        work()
        return torch.cuda.max_memory_allocated() - before
    with profile(activities=[ProfilerActivity.CPU], profile_memory=True) as trace:
        work()
    events = [event for event in trace.profiler.kineto_results.events() if event.name() == "[memory]"]
    changes = [event.nbytes() for event in sorted(events, key=lambda event: event.start_ns())]
    return int(torch.tensor(changes).cumsum(0).max())


def _once(work: Work, device: torch.device) -> float:
    start = time.perf_counter()
    work()
    if device.type == "cuda":
        torch.cuda.synchronize()
    return time.perf_counter() - start
