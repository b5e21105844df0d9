"""Runs a Redistribute response."""

import dataclasses
from collections.abc import Generator, Iterator, Mapping, Sequence

import torch
import torch.distributed as dist
from torch.distributed.tensor import DTensor

from shardplan import v1
from shardplan.torch.agreement import agreement, default_device, digest
from shardplan.torch.redistribute.checkpoint import Checkpoint, CheckpointSource
from shardplan.torch.redistribute.steps import Phase, PlanRunner, Setting
from shardplan.torch.redistribute.tiles import Grid, Tile
from shardplan.torch.redistribute.transport import SMALLEST_BUCKET_BYTES, Piece, Transport

DEFAULT_MAX_BYTES = 256 << 20


@dataclasses.dataclass
class Moved:
    tensors: dict[str, torch.Tensor]
    """This rank's target tiles. One that did not change may share its source's memory."""
    sent_bytes: int
    received_bytes: int
    """From other ranks; what was read from the checkpoint is left out."""


@torch.no_grad()
def execute_redistribution(
    request: v1.RedistributeRequest,
    response: v1.RedistributeResponse,
    tensors: Mapping[str, torch.Tensor],
    *,
    out: Mapping[str, torch.Tensor] | None = None,
    devices: Sequence[int] | None = None,
    checkpoint: CheckpointSource | None = None,
    max_bytes: int = DEFAULT_MAX_BYTES,
    device: torch.device | str | None = None,
) -> Moved:
    """Turns this rank's source tiles, by name, into its target tiles. `tensors` is only read.

    Every rank of the default process group calls it. `devices[i]` is the request's number for rank
    i, by default i. Nothing moves unless all ranks have the same plan and the tiles it expects.

    `checkpoint` is the folder or reader of a Distributed Checkpoint, for `request.fallback`.
    `max_bytes` bounds the memory used beside the source and target tiles, except that one tensor's
    tiles between steps must fit whole. The target tiles are made on `device`. Or all ranks pass
    `out`, tensors to write them into, such as slices of a fused weight; none may overlap a source.
    """
    device = torch.empty(0, device=device or default_device()).device
    devices = list(range(dist.get_world_size()) if devices is None else devices)
    with agreement(device) as facts:
        shared = v1.RedistributeRequest()
        shared.CopyFrom(request)
        shared.ClearField("for_devices")
        facts["plan's fingerprint"] = response.provenance.fingerprint
        facts["request's digest"] = digest(shared)
        facts["list of devices"] = devices
        facts["max_bytes"] = max_bytes
        facts["use of `out`"] = out is not None
        if max_bytes < 2 * SMALLEST_BUCKET_BYTES:
            raise ValueError(f"max_bytes must be at least {2 * SMALLEST_BUCKET_BYTES}")
        setting = _setting(request, response, devices, checkpoint, device)
        runs = _runs(setting, request, response, tensors, out)

    # Half of the memory is for staging, and half for tiles between steps.
    transport = Transport(devices, device, max_bytes // 2)
    results: dict[str, torch.Tensor] = {}
    for bucket in _buckets(response, max_bytes // 2, results_stay=out is None):
        running = {name: runs.pop(name) for name in bucket}
        while running:
            _run_phase(running, transport, results)
    if request.HasField("fallback"):
        with agreement(device):
            if setting.checkpoint and setting.checkpoint.failure:
                raise setting.checkpoint.failure
    in_order = {move.name: results[move.name] for move in request.tensors if move.name in results}
    return Moved(in_order, transport.sent_bytes, transport.received_bytes)


_Run = Generator[Phase, None, torch.Tensor | None]


def _run_phase(
    running: dict[str, _Run], transport: Transport, results: dict[str, torch.Tensor]
) -> None:
    outgoing: list[Piece] = []
    incoming: list[Piece] = []
    for name, run in list(running.items()):
        try:
            sends, receives = next(run)
        except StopIteration as end:
            del running[name]
            if end.value is not None:
                results[name] = end.value
        else:
            outgoing += sends
            incoming += receives
    transport.exchange(outgoing, incoming)


def _buckets(
    response: v1.RedistributeResponse, max_bytes: int, results_stay: bool
) -> Iterator[list[str]]:
    """Tensors that run their steps together. All ranks make the same buckets."""
    bucket: list[str] = []
    total = 0
    for plan in response.plans:
        # A step holds the tile before it and the tile after it; a cast or a permute may copy one.
        is_direct = all(step.kind == v1.Step.EXCHANGE for step in plan.steps) or (
            len(plan.steps) == 1 and plan.steps[0].kind != v1.Step.PERMUTE
        )
        casts = any(step.dtype for step in plan.steps)
        size = 0 if is_direct and results_stay and not casts else 2 * plan.cost.peak_bytes
        for name in plan.tensors:
            if size and total + size > max_bytes:
                yield bucket
                bucket, total = [], 0
            bucket.append(name)
            total += size
    yield bucket


def _setting(
    request: v1.RedistributeRequest,
    response: v1.RedistributeResponse,
    devices: list[int],
    checkpoint_source: CheckpointSource | None,
    device: torch.device,
) -> Setting:
    source = Grid(request.source_mesh)
    target = Grid(request.target_mesh) if request.HasField("target_mesh") else source
    lost = {*request.lost_devices, *request.inventory.unavailable_devices}
    if len(set(devices)) != len(devices) or len(devices) != dist.get_world_size():
        raise ValueError(f"`devices` must give each of the {dist.get_world_size()} ranks a number")
    if absent := (set(source.devices) - lost | set(target.devices)) - set(devices):
        raise ValueError(f"the request needs device {min(absent)}, but no rank is that device")
    me = devices[dist.get_rank()]
    takes_part = me in source.positions or me in target.positions
    if takes_part and request.for_devices and me not in request.for_devices:
        raise ValueError(f"for_devices lacks this rank's device, {me}")
    moves = {move.name: move for move in request.tensors}
    if sorted(moves) != sorted(name for plan in response.plans for name in plan.tensors):
        raise ValueError("the response is not for this request's tensors")

    reloaded = [name for plan in response.plans if _reloads(plan, me) for name in plan.tensors]
    checkpoint = None
    if reloaded:
        if checkpoint_source is None:
            raise ValueError(f"the plan reads {reloaded[0]!r} from a checkpoint: pass `checkpoint`")
        checkpoint = Checkpoint(checkpoint_source)
        for name in reloaded:
            checkpoint.check(name, moves[name].shape)

    return Setting(me, me in lost, source, target, checkpoint, device)


def _runs(
    setting: Setting,
    request: v1.RedistributeRequest,
    response: v1.RedistributeResponse,
    tensors: Mapping[str, torch.Tensor],
    out: Mapping[str, torch.Tensor] | None,
) -> dict[str, _Run]:
    """None has started, and each has the tensors that it needs."""
    moves = {move.name: move for move in request.tensors}
    runs = {}
    for plan in response.plans:
        runner = PlanRunner(setting, plan, moves[plan.tensors[0]])
        for name in plan.tensors:
            local = None
            if runner.source_tile is not None:
                local = _checked(tensors, "tensors", name, runner.source_tile, runner.dtype)
            runs[name] = runner.run(name, local)
            if out is not None and runner.target_tile is not None:
                target = _checked(out, "out", name, runner.target_tile, runner.target_dtype)
                runs[name] = _written_into(target, runs[name])
    return runs


def _written_into(target: torch.Tensor, run: _Run) -> _Run:
    result = yield from run
    assert result is not None
    return target.copy_(result)


def _reloads(plan: v1.TensorPlan, device: int) -> bool:
    return any(
        transfer.receiver == device and not transfer.HasField("sender")
        for step in plan.steps
        for transfer in step.transfers
    )


def _checked(
    tensors: Mapping[str, torch.Tensor], argument: str, name: str, tile: Tile, dtype: torch.dtype
) -> torch.Tensor:
    local = tensors.get(name)
    if local is None or local.is_meta:
        raise ValueError(f"this rank has a tile of {name!r}, but `{argument}` has no values for it")
    if isinstance(local, DTensor):
        local = local.to_local()
    if local.shape != tile.shape or local.dtype != dtype:
        raise ValueError(
            f"in `{argument}`, this rank's tile of {name!r} must be {dtype} of shape {tile.shape}, "
            f"but is {local.dtype} of shape {tuple(local.shape)}"
        )
    return local.detach()
