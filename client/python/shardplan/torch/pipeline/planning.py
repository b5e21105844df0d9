"""Asks for plans that a Pipeline accepts."""

import itertools
from typing import Any

from shardplan import v1
from shardplan.client import Client
from shardplan.torch.model.importer import ImportedModel
from shardplan.torch.pipeline.forward import PartForward
from shardplan.torch.pipeline.memory import extra_bytes
from shardplan.torch.pipeline.split import (
    Split,
    UnsupportedPlanError,
    check_trainable,
    split_program,
)


def plan_pipeline(
    client: Client, model: ImportedModel, inventory: v1.Inventory | dict[str, Any], **fields: Any
) -> v1.PartitionResponse:
    """Calls Partition for a plan that `Pipeline` accepts.

    `fields` are other fields of the request, as in `training={"micro_batches": 8}`. If a plan
    leaves a device no room for the runtime's buffers, it asks again with that room set aside; the
    lower bound is then that of the smaller devices.
    """
    request = v1.PartitionRequest(graph=model.graph, inventory=inventory, **fields)
    if request.WhichOneof("goal") not in (None, "throughput"):
        raise UnsupportedPlanError("only the goal `throughput` is sure to give a pipeline")
    if request.throughput.replication == v1.Throughput.PER_PART:
        raise UnsupportedPlanError("PER_PART replicas cannot run; ask for WHOLE_PIPELINE")
    if not request.HasField("inference"):
        check_trainable(model.program)
    elif request.throughput.max_parts_per_device > 1:
        raise UnsupportedPlanError("in inference, only one part on each device is sure to run")

    capacities: dict[int, int] = {}  # Before any was lowered, by `id` of the inventory's entry.
    entries: list[v1.Device] = []
    while True:
        plan = client.partition(request)
        entries = entries or _entries_by_device(request.inventory)
        extra = itertools.cycle(extra_bytes(*_cut(model, plan)))
        fits = True
        for part, extra_on_device in zip(plan.parts, extra, strict=False):
            own = [entries[device] for device in part.devices]
            asked = part.memory.capacity_bytes
            capacity = min(capacities.get(id(entry), asked) for entry in own)
            part.memory.capacity_bytes = capacity
            if part.memory.peak_bytes + extra_on_device > capacity:
                fits = False
                for entry in own:
                    room = max(0, capacities.setdefault(id(entry), capacity) - extra_on_device)
                    stated = entry.HasField("memory_bytes")
                    entry.memory_bytes = min(room, entry.memory_bytes) if stated else room
        if fits:
            return plan


def check_plan(model: ImportedModel, plan: v1.PartitionResponse) -> list[int]:
    """Raises UnsupportedPlanError if `Pipeline` would, and needs no process group.

    Returns, for each part, the most bytes that its device may hold beyond the plan's peak.
    """
    extras = extra_bytes(*accept(model, plan))
    return [extras[index % len(extras)] for index in range(len(plan.parts))]


def accept(model: ImportedModel, plan: v1.PartitionResponse) -> tuple[Split, list[PartForward]]:
    split, forwards = _cut(model, plan)
    extras = extra_bytes(split, forwards)
    for index, (part, extra) in enumerate(zip(plan.parts, itertools.cycle(extras))):
        short = part.memory.peak_bytes + extra - part.memory.capacity_bytes
        if short > 0:
            raise UnsupportedPlanError(
                f"part {index} is {short:,} bytes short of memory, since PyTorch's runtime holds "
                f"{extra:,} more than the plan counts; plan_pipeline() leaves room for that"
            )
    return split, forwards


def _cut(model: ImportedModel, plan: v1.PartitionResponse) -> tuple[Split, list[PartForward]]:
    split = split_program(model, plan)
    return split, [PartForward(split.program, part) for part in split.parts]


def _entries_by_device(inventory: v1.Inventory) -> list[v1.Device]:
    def count(message: v1.Host | v1.Device) -> int:
        return message.count if message.HasField("count") else 1

    return [
        entry
        for host in inventory.hosts
        for entry in [entry for entry in host.devices for _ in range(count(entry))] * count(host)
    ]
