"""Moves a whole state dict onto another mesh."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
import torch.distributed as dist
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.tensor import DTensor, Placement, Replicate, Shard
from torch.distributed.tensor.placement_types import _StridedShard

from shardplan import v1
from shardplan.client import Client
from shardplan.torch.agreement import agreement, default_device
from shardplan.torch.redistribute.checkpoint import CheckpointSource
from shardplan.torch.redistribute.dtensors import (
    axis_names,
    describe_layout,
    describe_mesh,
    map_tensors,
    named_tensors,
    redistribute_request,
)
from shardplan.torch.redistribute.execution import DEFAULT_MAX_BYTES, execute_redistribution

# The request must have one. It affects only the plan's estimate of its time.
_CHECKPOINT_BYTES_PER_SECOND = 1e9


def reshard(
    client: Client,
    state: Mapping[Any, Any],
    mesh: DeviceMesh,
    placements: Callable[[str, DTensor], Sequence[Placement]] | None = None,
    *,
    old_ranks: Sequence[int] | None = None,
    replaced: Sequence[int] = (),
    checkpoint: CheckpointSource | None = None,
    same_step: bool = False,
    inventory: v1.Inventory | None = None,
    max_bytes: int = DEFAULT_MAX_BYTES,
) -> dict[Any, Any]:
    """Returns a nested state dict with its DTensors on `mesh`. Every rank calls it.

    `placements(name, tensor)` gives each DTensor's new placements. By default it keeps those of the
    axes that `mesh` has too, by name, and is replicated along the others. Plain tensors count as
    replicated. What is no tensor is passed through.

    After a failure, `old_ranks[i]` is the rank that today's rank i had in the state's mesh; ranks
    that it lacks are lost. `replaced` are old ranks taken over by new processes, whose `state` may
    be on the meta device. Data that is gone is read from `checkpoint`. Unless that is of the
    `same_step`, every tensor is then read from it, so that steps never mix.
    """
    devices = list(range(dist.get_world_size()) if old_ranks is None else old_ranks)
    with agreement(default_device()):
        if len(devices) != dist.get_world_size():
            raise ValueError(f"old_ranks must list each of the {dist.get_world_size()} ranks")
        tensors = named_tensors(state)
        new_placements = {
            name: tuple(placements(name, tensor) if placements else _kept(tensor, mesh))
            for name, tensor in tensors.items()
            if isinstance(tensor, DTensor)
        }
        request = redistribute_request(state)
        request.target_mesh.CopyFrom(describe_mesh(mesh))
        request.target_mesh.devices[:] = [devices[rank] for rank in request.target_mesh.devices]
        for move in request.tensors:
            if move.name in new_placements:
                move.target.CopyFrom(
                    describe_layout(mesh, new_placements[move.name], len(move.shape))
                )
        request.lost_devices[:] = sorted(
            set(request.source_mesh.devices) - set(devices) | set(replaced)
        )
        # A rank in neither mesh may not ask for itself, and needs no transfers.
        me = devices[dist.get_rank()]
        in_meshes = [*request.source_mesh.devices, *request.target_mesh.devices]
        request.for_devices.append(me if me in in_meshes else in_meshes[0])
        if inventory is not None:
            request.inventory.CopyFrom(inventory)
        if checkpoint is not None:
            request.fallback.same_step = same_step
            request.fallback.read.bytes_per_second = _CHECKPOINT_BYTES_PER_SECOND
        response = client.redistribute(request)

    moved = execute_redistribution(
        request, response, tensors, devices=devices, checkpoint=checkpoint, max_bytes=max_bytes
    ).tensors

    def rebuild(name: str, old: torch.Tensor) -> torch.Tensor:
        if not isinstance(old, DTensor):
            local = moved.get(name, old)
            return local if old.is_meta else local.to(old.device)
        return DTensor.from_local(
            moved.get(name, torch.empty(0, dtype=old.dtype)),
            mesh,
            new_placements[name],
            shape=old.shape,
            stride=torch.empty(old.shape, device="meta").stride(),
        )

    result: dict[Any, Any] = map_tensors(state, rebuild)
    return result


def _kept(tensor: DTensor, mesh: DeviceMesh) -> list[Placement]:
    old = dict(zip(axis_names(tensor.device_mesh), tensor.placements, strict=True))
    if old.keys().isdisjoint(axis_names(mesh)):
        raise ValueError(f"the new mesh has none of the axes {list(old)}, so pass `placements`")
    placements: list[Placement] = []
    for index, axis in enumerate(axis_names(mesh)):
        placement = old.get(axis, Replicate())
        if isinstance(placement, _StridedShard):
            later = zip(axis_names(mesh)[index + 1 :], mesh.shape[index + 1 :], strict=True)
            dim = placement.dim
            factor = math.prod(size for name, size in later if old.get(name) == Shard(dim))
            placement = _StridedShard(dim, split_factor=factor) if factor > 1 else Shard(dim)
        placements.append(placement)
    return placements
