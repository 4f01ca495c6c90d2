"""The best path through a table of evidence, found exactly with many stretches of time worked on at once."""

import torch
from torch import Tensor

from gabora.dsp.blocks import block_size

_CHUNK = 256


def best_path(evidence: Tensor, step_cost: int) -> Tensor:
    """The row at each time that maximises the sum of the evidence, less `step_cost` for each row moved.

    This is Viterbi's search. It soon forgets the scores that it began with, so every chunk of time starts from a guess,
    and is searched again until it starts from where the one before it ended. Whole numbers make that test exact.

    Args:
        evidence: Whole numbers, `(time, row)`, with fewer than 2**15 rows.
        step_cost: Not negative.

    Returns:
        `(time,)`.
    """
    count, rows = evidence.shape
    chunks = -(-count // _CHUNK)
    origins = evidence.new_empty(chunks, _CHUNK, rows, dtype=torch.int16)
    scores = evidence.new_zeros(chunks + 1, rows, dtype=torch.int32)  # at the start of each chunk
    stale = torch.arange(chunks, device=evidence.device)
    while len(stale):
        before = scores.clone()
        for group in stale.split(block_size(8 * rows, evidence)):
            scores[group + 1] = _search(evidence, group, scores[group], origins, step_cost)
        stale = (scores != before)[:-1].any(1).nonzero()[:, 0]
    return _trace_back(origins, scores[-1].argmax())[:count]


def _search(evidence: Tensor, chunks: Tensor, scores: Tensor, origins: Tensor, step_cost: int) -> Tensor:
    """Carry `scores` through each of `chunks`, noting in `origins` the row from which each row is best reached."""
    count, rows = evidence.shape
    ramp = step_cost * torch.arange(rows, dtype=torch.int32, device=evidence.device)
    times = chunks * _CHUNK + torch.arange(_CHUNK, device=evidence.device)[:, None]
    for step, (time, inside) in enumerate(zip(times.clamp_max(count - 1), (times < count)[..., None], strict=True)):
        # The cost is linear, so the best move up and then the best move down are two running maxima.
        rising, below = (scores + ramp).cummax(1)
        falling, above = (rising - 2 * ramp).flip(1).cummax(1)
        origins[chunks, step] = below.gather(1, rows - 1 - above.flip(1)).short()
        scores = falling.flip(1) + ramp + evidence[time] * inside
    return scores - scores.amax(1, keepdim=True)


def _trace_back(origins: Tensor, last: Tensor) -> Tensor:
    chunks, _, rows = origins.shape
    entries = torch.arange(rows, device=origins.device).expand(chunks, rows)
    for step in reversed(range(_CHUNK)):
        entries = origins[:, step].gather(1, entries).long()
    ends = [last]
    for chunk in range(chunks - 1, 0, -1):
        ends.append(entries[chunk, ends[-1]])
    path = [torch.stack(ends[::-1])[:, None]]
    for step in range(_CHUNK - 1, 0, -1):
        path.append(origins[:, step].gather(1, path[-1]).long())
    return torch.cat(path[::-1], 1).flatten()
