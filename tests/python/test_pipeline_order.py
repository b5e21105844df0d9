"""The orders of passes, against the plans' formulas for memory and time."""

import itertools

import pytest
from torch.distributed.pipelining.schedules import _add_send_recv

from shardplan import v1
from shardplan.torch.pipeline.order import compute_order

SHAPES = [
    (schedule, ranks, rounds)
    for schedule in (v1.GPIPE, v1.ONE_F_ONE_B, v1.INTERLEAVED, v1.ZERO_BUBBLE)
    for ranks in (2, 3, 4, 8)
    for rounds in ((1, 2, 3) if schedule in (v1.INTERLEAVED, v1.ZERO_BUBBLE) else (1,))
]
SECONDS = {"F": 1, "B": 2, "I": 1, "W": 1}


def counted_in_flight(schedule, rank, ranks, rounds, micro_batches):
    """As core/cost/schedule.h has it."""
    later = ranks - 1 - (0 if schedule == v1.ZERO_BUBBLE else rank)
    most = later + 1 if rounds == 1 else 2 * later + (rounds - 1) * ranks + 1
    return micro_batches if schedule == v1.GPIPE else most


@pytest.mark.parametrize(("schedule", "ranks", "rounds"), SHAPES)
def test_no_more_is_in_flight_than_plans_count(schedule, ranks, rounds):
    for micro_batches in range(1, 2 * ranks + 2):
        for rank, actions in compute_order(schedule, ranks, ranks * rounds, micro_batches).items():
            changes = [{"F": 1, "I": 0}.get(a.computation_type.value, -1) for a in actions]
            assert changes.count(1) == changes.count(-1) == micro_batches * rounds
            assert max(itertools.accumulate(changes)) <= counted_in_flight(
                schedule, rank, ranks, rounds, micro_batches
            )


def step_seconds(schedule, ranks, parts, micro_batches):
    """Where a pass waits for its message, and for the rank's sends to be taken."""
    order = compute_order(schedule, ranks, parts, micro_batches)
    queues = _add_send_recv(order, lambda part: part % ranks, parts)
    clocks = dict.fromkeys(queues, 0)
    sending = {rank: [] for rank in queues}
    posted = {}
    while any(queues.values()):
        left = sum(map(len, queues.values()))
        for rank, queue in queues.items():
            while queue:
                part, kind, index = queue[0][0], queue[0][1].value, queue[0][2]
                way, onward = ("F", 1) if kind.endswith("F") else ("B", -1)
                if kind not in SECONDS:
                    posted[kind, part, index] = clocks[rank]
                    if kind.startswith("SEND"):
                        sending[rank].append((f"RECV_{way}", part + onward, index))
                else:
                    awaited = list(sending[rank])
                    if kind != "W" and 0 <= part - onward < parts:
                        awaited.append((f"SEND_{way}", part - onward, index))
                    if not all(event in posted for event in awaited):
                        break
                    clocks[rank] = max([clocks[rank], *map(posted.get, awaited)]) + SECONDS[kind]
                    sending[rank].clear()
                queue.pop(0)
        assert sum(map(len, queues.values())) < left, "deadlock"
    return max(clocks.values())


@pytest.mark.parametrize(("schedule", "ranks", "rounds"), SHAPES)
def test_waiting_for_sends_neither_deadlocks_nor_adds_to_the_bubble(schedule, ranks, rounds):
    for micro_batches in [*range(1, ranks + 2), 4 * ranks]:
        seconds = step_seconds(schedule, ranks, ranks * rounds, micro_batches)
        if rounds == 1 or micro_batches % ranks == 0:
            assert seconds <= 3 * (micro_batches * rounds + ranks - 1), micro_batches
