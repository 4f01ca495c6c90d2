"""Timing functions against each other."""

import statistics
import time
import tracemalloc
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import torch
from torch.profiler import ProfilerActivity, profile

Work = Callable[[], object]

_ROUNDS = 3
_TURN = 0.06  # seconds for which a work is repeated in each round
_PAUSE = 0.12  # seconds in which the threads of a peer's own pool stop spinning, or they would take a core


class Floor(NamedTuple):
    """The least that some work must do, and what to call it."""

    name: str
    work: Work


class OnArrays(NamedTuple):
    """A peer that takes NumPy arrays, and so has no backward pass and runs on the CPU."""

    function: Callable


@dataclass
class Case:
    """Our way of doing some work, and either its rivals' ways or its floor.

    `target` is the least speed-up wanted over the fastest peer, or the most floors that the work may cost.
    """

    work: str
    ours: Work
    against: dict[str, Work] | Floor
    target: float | None = None
    memory: bool = False
    foreign: bool = False


@dataclass
class Subject:
    """A function of some data, with the peers that do the same or the floor that stands in for them.

    `learned` holds what the backward pass leads to, where that is neither the module's parameters nor the data.
    """

    ours: Callable
    data: torch.Tensor
    peers: dict[str, Callable | OnArrays] = field(default_factory=dict)
    floor: Floor | None = None
    differentiable: bool = True
    learned: tuple[torch.Tensor, ...] = ()

    def case(self, work: str, target: float | None = None, *, backward: bool = False, memory: bool = False) -> Case:
        """The forward pass, or both passes. With both, the floor is done twice."""
        run = self._both_ways if backward else self._forward
        peers = {name: run(peer) for name, peer in self.peers.items() if not (backward and isinstance(peer, OnArrays))}
        floor = self.floor
        if backward and floor:
            floor = Floor(f"2 × {floor.name}", lambda: (self.floor.work(), self.floor.work()))
        foreign = not backward and any(isinstance(peer, OnArrays) for peer in self.peers.values())
        return Case(work, run(self.ours), peers or floor, target, memory, foreign)

    def _forward(self, function: Callable | OnArrays) -> Work:
        if isinstance(function, OnArrays):
            return partial(function.function, self.data.numpy(force=True))
        learns = self.learned or parameters(function)
        return partial(torch.no_grad()(function) if learns else function, self.data)

    def _both_ways(self, function: Callable) -> Work:
        leaves = self.learned or parameters(function)
        data = self.data if leaves else self.data.detach().requires_grad_()
        weights = []

        def run():
            result = function(data)
            weights[:] = weights or [torch.randn_like(result)]
            return torch.autograd.grad(result, leaves or data, weights)

        return run


class Result(NamedTuple):
    """Our median time, and that of the fastest peer or of the floor."""

    ours: float
    name: str
    theirs: float
    floor: bool

    @property
    def ratio(self) -> float:
        """The cost in floors, or the speed-up over the peer."""
        return self.ours / self.theirs if self.floor else self.theirs / self.ours

    def meets(self, target: float) -> bool:
        return self.ratio <= target if self.floor else self.ratio >= target


def parameters(function: Callable) -> tuple[torch.Tensor, ...]:
    module = isinstance(function, torch.nn.Module)
    return tuple(value for value in function.parameters() if value.requires_grad) if module else ()


def measure(case: Case, device: torch.device) -> Result:
    """Ours and theirs take turns, so that a busy moment hits all alike. A peer far behind the fastest drops out."""
    floor = isinstance(case.against, Floor)
    works = {None: case.ours} | (dict([case.against]) if floor else case.against)
    samples = {name: [] for name in works}
    for work in works.values():
        _once(work, device)
    for _ in range(_ROUNDS):
        for name, taken in samples.items():
            time.sleep(_PAUSE * case.foreign)
            end = time.perf_counter() + _TURN
            taken.append(_once(works[name], device))
            while time.perf_counter() < end:
                taken.append(_once(works[name], device))
        medians = {name: statistics.median(taken) for name, taken in samples.items()}
        theirs, best = min((median, name) for name, median in medians.items() if name)
        samples = {name: taken for name, taken in samples.items() if not name or medians[name] < 2 * theirs}
    return Result(medians[None], best, theirs, floor)


def peak_bytes(work: Work, device: torch.device) -> int:
    """The most memory that torch holds at once during the work, plus the most that NumPy does."""
    if device.type == "cuda":
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        work()
        return torch.cuda.max_memory_allocated() - before
    with profile(activities=[ProfilerActivity.CPU], profile_memory=True) as trace:
        tracemalloc.start()
        work()
        _, arrays = tracemalloc.get_traced_memory()
        tracemalloc.stop()
    events = [event for event in trace.profiler.kineto_results.events() if event.name() == "[memory]"]
    changes = [event.nbytes() for event in sorted(events, key=lambda event: event.start_ns())]
    return int(torch.tensor([0, *changes]).cumsum(0).max()) + arrays


def _once(work: Work, device: torch.device) -> float:
    start = time.perf_counter()
    work()
    if device.type == "cuda":
        torch.cuda.synchronize()
    return time.perf_counter() - start
