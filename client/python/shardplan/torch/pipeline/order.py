"""The order of each rank's passes under the API's schedules.

PyTorch's own schedule classes refuse some numbers of micro-batches that plans may have, so these
orders go to its runtime instead. They keep no more micro-batches in flight than plans count.
"""

import math

from torch.distributed.pipelining.schedules import (
    BACKWARD_INPUT,
    BACKWARD_WEIGHT,
    FORWARD,
    FULL_BACKWARD,
    _Action,
)

from shardplan import v1


def compute_order(
    schedule: v1.Schedule, ranks: int, parts: int, micro_batches: int
) -> dict[int, list[_Action]]:
    """Part i is on rank i mod `ranks`."""
    return {rank: _rank_order(schedule, rank, ranks, parts, micro_batches) for rank in range(ranks)}


def _rank_order(
    schedule: v1.Schedule, rank: int, ranks: int, parts: int, micro_batches: int
) -> list[_Action]:
    # A round takes `ranks` micro-batches through each of the rank's parts. The last is padded.
    own_parts = range(rank, parts, ranks)
    rounds = [range(i * ranks, (i + 1) * ranks) for i in range(math.ceil(micro_batches / ranks))]
    forwards = [(part, index) for batch in rounds for part in own_parts for index in batch]
    backwards = [(part, index) for batch in rounds for part in own_parts[::-1] for index in batch]

    defers = schedule == v1.ZERO_BUBBLE
    later_ranks = ranks - 1 - rank
    if schedule == v1.GPIPE:
        warm_up = len(forwards)
    elif len(own_parts) == 1 or defers:
        warm_up = parts - ranks + later_ranks
    else:
        warm_up = parts - ranks + 2 * later_ranks

    passes = [
        (FORWARD, forwards, 0),
        (BACKWARD_INPUT if defers else FULL_BACKWARD, backwards, warm_up),
    ]
    if defers:
        passes.append((BACKWARD_WEIGHT, backwards, warm_up + rank))
    timed = [
        (delay + position, tie, _Action(part, kind, index))
        for tie, (kind, sequence, delay) in enumerate(passes)
        for position, (part, index) in enumerate(sequence)
        if index < micro_batches
    ]
    return [action for _, _, action in sorted(timed)]
