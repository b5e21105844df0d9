"""One device's side of one tensor's plan, as pieces to send and receive.

A collective is a direct exchange within its group. It receives the bytes that a ring would, and
needs no process group of its own.
"""

import dataclasses
import functools
from collections.abc import Callable, Generator, Sequence

import torch

from shardplan import v1
from shardplan.torch.dtypes import parse_dtype
from shardplan.torch.redistribute.checkpoint import Checkpoint
from shardplan.torch.redistribute.reshape import reshape_tile
from shardplan.torch.redistribute.tiles import Box, Grid, Tile
from shardplan.torch.redistribute.transport import Piece

Phase = tuple[list[Piece], list[Piece]]
"""What to send and what to receive. Every device yields as many for a tensor, if only empty."""
_Tiling = Callable[[int], Tile | None]


@dataclasses.dataclass(frozen=True)
class Setting:
    me: int
    is_lost: bool
    source: Grid
    target: Grid
    checkpoint: Checkpoint | None
    device: torch.device


class PlanRunner:
    """Runs a plan for each of its tensors, and works out its tiles once."""

    def __init__(self, setting: Setting, plan: v1.TensorPlan, move: v1.Move) -> None:
        self._setting = setting
        self._me = setting.me
        self._plan = plan
        self._grid = Grid(plan.mesh)
        self._shape = tuple(move.shape)
        self.dtype = parse_dtype(move.dtype)
        self.target_dtype = parse_dtype(move.target_dtype or move.dtype)
        self._source = _tiling(setting.source, self._shape, move.source)
        self.source_tile = None if setting.is_lost else self._source(self._me)
        target_shape = move.target_shape or move.shape
        self.target_tile = setting.target.tile(self._me, target_shape, move.target)
        self._collectives: list[tuple[v1.Step, _Tiling]] = []
        self._exchanges = [step for step in plan.steps if step.kind == v1.Step.EXCHANGE]
        held, shape = self.source_tile, self._shape
        self._exchange_shape = shape
        for step in plan.steps:
            if step.kind == v1.Step.RESHAPE:
                self._exchange_shape = tuple(step.shape)
            if step.HasField("result"):
                shape = self._exchange_shape
                self._collectives.append((step, _tiling(self._grid, shape, step.result)))
                held = self._collectives[-1][1](self._me)
        # The tiles before and after the exchanges, in the shape of their boxes.
        self._held = self._wanted = None
        if self._exchanges:
            self._held = reshape_tile(held, shape, self._exchange_shape)
            self._wanted = reshape_tile(self.target_tile, target_shape, self._exchange_shape)

    def run(
        self, name: str, local: torch.Tensor | None
    ) -> Generator[Phase, None, torch.Tensor | None]:
        """From the source tile, if this device has one, to the target tile, if it gets one."""
        before = self._source
        for step, after in self._collectives:
            local = yield from self._collective(step, local, before, after)
            before = after
        if self._exchanges:
            local = yield from self._exchange(name, local)

        if self.target_tile is None:
            return None
        if any(self._setting.target.index(self._me, axis) for axis in self._plan.zero_axes):
            return self._empty(self.target_tile, self.target_dtype).zero_()
        if local is None or not local.numel():
            if all(self.target_tile.shape):
                raise RuntimeError(f"the plan leaves device {self._me} without {name!r}")
            return self._empty(self.target_tile, self.target_dtype)
        return local.to(self._setting.device, self.target_dtype).reshape(self.target_tile.shape)

    def _collective(
        self, step: v1.Step, local: torch.Tensor | None, before: _Tiling, after: _Tiling
    ) -> Generator[Phase, None, torch.Tensor | None]:
        dtype = self._dtype_of(step)
        old, new = before(self._me), after(self._me)
        if step.kind == v1.Step.PERMUTE:
            return (yield from self._permute(step, local, new, dtype))
        if local is None or old is None or new is None:
            # A device outside the plan's mesh keeps in step with those in it.
            for _ in range(_PHASES.get(step.kind, 1)):
                yield [], []
            return None
        if step.kind == v1.Step.RESHAPE:
            return local.reshape(new.shape)

        group = self._grid.group(self._me, [] if step.kind == v1.Step.SLICE else step.axes)
        if step.kind == v1.Step.ALL_REDUCE:
            return (yield from self._all_reduce(local, group))
        result = self._empty(new, dtype)
        read, write = functools.partial(old.view, local), functools.partial(new.view, result)
        for box in old.overlap(new):
            write(box).copy_(read(box))
        if step.kind != v1.Step.SLICE:
            adds = step.kind == v1.Step.REDUCE_SCATTER
            peers = [peer for peer in group if peer != self._me]
            yield (
                [Piece(p, box, dtype, read) for p in peers for box in _overlap(old, after(p))],
                [
                    Piece(p, box, dtype, write, adds)
                    for p in peers
                    for box in _overlap(before(p), new)
                ],
            )
        return result

    def _permute(
        self, step: v1.Step, local: torch.Tensor | None, new: Tile | None, dtype: torch.dtype
    ) -> Generator[Phase, None, torch.Tensor | None]:
        outgoing, incoming, result = [], [], None
        for receiver, sender in zip(self._grid.devices, step.sources, strict=True):
            if sender == receiver == self._me:
                result = None if local is None else local.to(dtype)
            elif sender == self._me and local is not None:
                outgoing.append(
                    Piece(receiver, _flat(local), dtype, _flat_view(local.contiguous()))
                )
            elif receiver == self._me and new is not None:
                result = self._empty(new, dtype)
                incoming.append(Piece(sender, _flat(result), dtype, _flat_view(result)))
        yield outgoing, incoming
        return result

    def _all_reduce(
        self, local: torch.Tensor, group: list[int]
    ) -> Generator[Phase, None, torch.Tensor]:
        """Each member adds up one share and hands it round, so that all get the same bits."""
        result = local.to(self._setting.device, memory_format=torch.contiguous_format, copy=True)
        view, dtype = _flat_view(result), result.dtype
        ends = [result.numel() * index // len(group) for index in range(len(group) + 1)]
        shares = {peer: (range(ends[i], ends[i + 1]),) for i, peer in enumerate(group)}
        own = shares.pop(self._me)
        theirs = [Piece(peer, share, dtype, view) for peer, share in shares.items()]
        yield theirs, [Piece(peer, own, dtype, view, adds=True) for peer in shares]
        yield [Piece(peer, own, dtype, view) for peer in shares], theirs
        return result

    def _exchange(
        self, name: str, local: torch.Tensor | None
    ) -> Generator[Phase, None, torch.Tensor | None]:
        dtype = self._dtype_of(self._exchanges[0])
        held, wanted = self._held, self._wanted
        result = None
        read: Callable[[Box], torch.Tensor] = _no_tile
        write = read
        if wanted is not None:
            result = self._empty(wanted, dtype)
            write = functools.partial(wanted.view, result)
        if local is not None and held is not None:
            read = functools.partial(held.view, local.reshape(held.shape))
            # What the device holds goes in first, since transfers may replace it.
            for box in _overlap(held, wanted):
                write(box).copy_(read(box))

        for number, step in enumerate(self._exchanges):
            outgoing, incoming = [], []
            for transfer in step.transfers:
                has_sender = transfer.HasField("sender")
                sends = has_sender and transfer.sender == self._me
                if not sends and transfer.receiver != self._me:
                    continue
                box = tuple(map(_range, transfer.offsets, transfer.sizes))
                if sends:
                    relays = number > 0 and wanted and wanted.locate(box) is not None
                    outgoing.append(Piece(transfer.receiver, box, dtype, write if relays else read))
                elif has_sender:
                    incoming.append(Piece(transfer.sender, box, dtype, write))
                else:
                    assert self._setting.checkpoint is not None
                    self._setting.checkpoint.read_into(write(box), name, box, self._exchange_shape)
            yield outgoing, incoming
        return result

    def _dtype_of(self, step: v1.Step) -> torch.dtype:
        return parse_dtype(step.dtype) if step.dtype else self.dtype

    def _empty(self, tile: Tile, dtype: torch.dtype) -> torch.Tensor:
        return torch.empty(tile.shape, dtype=dtype, device=self._setting.device)


_PHASES = {v1.Step.SLICE: 0, v1.Step.RESHAPE: 0, v1.Step.ALL_REDUCE: 2}


def _tiling(grid: Grid, shape: Sequence[int], layout: v1.Layout) -> _Tiling:
    return functools.cache(lambda device: grid.tile(device, shape, layout))


def _overlap(sender: Tile | None, receiver: Tile | None) -> list[Box]:
    return list(sender.overlap(receiver)) if sender and receiver else []


def _no_tile(box: Box) -> torch.Tensor:
    raise RuntimeError(f"the plan wants {box} of a device that has no tile")


def _range(offset: int, size: int) -> range:
    return range(offset, offset + size)


def _flat(tensor: torch.Tensor) -> Box:
    return (range(tensor.numel()),)


def _flat_view(tensor: torch.Tensor) -> Callable[[Box], torch.Tensor]:
    flat = tensor.view(-1)
    return lambda box: flat[box[0].start : box[0].stop]
