"""Moves pieces of tensors between ranks, through staging buffers of bounded size."""

import dataclasses
import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence

import torch
import torch.distributed as dist

from shardplan.torch.dtypes import as_bytes
from shardplan.torch.redistribute.tiles import Box, box_shape, box_size, split_box

# A rank sends to so many peers at a time, and receives from as many.
_PEERS_AT_A_TIME = 8
# A smaller piece shares a message with its neighbours.
_OWN_MESSAGE_BYTES = 1 << 18
_ALIGNMENT = 16
SMALLEST_BUCKET_BYTES = 2 * _PEERS_AT_A_TIME * _ALIGNMENT


@dataclasses.dataclass(frozen=True, slots=True)
class Piece:
    """A box that goes to or comes from the device `peer`, as `dtype`."""

    peer: int
    box: Box
    dtype: torch.dtype
    view: Callable[[Box], torch.Tensor]
    """Gives any part of the box: to be read, or to be written to."""
    adds: bool = False

    @property
    def bytes(self) -> int:
        return box_size(self.box) * self.dtype.itemsize

    @property
    def padded_bytes(self) -> int:
        return -(-self.bytes // _ALIGNMENT) * _ALIGNMENT


_Message = list[Piece]


class Transport:
    """Two ranks must list the pieces between them in the same order; nothing else is agreed.

    Each pair's pieces are cut into rounds by their sizes alone. Ranks take their peers by distance,
    a few at a time, so all pairs' rounds lie in one order and none can wait on another in a circle.
    """

    def __init__(
        self,
        devices: Sequence[int],
        device: torch.device,
        bucket_bytes: int,
    ) -> None:
        self.sent_bytes = 0
        self.received_bytes = 0
        self._ranks = {number: rank for rank, number in enumerate(devices)}
        self._device = device
        peers = max(1, min(_PEERS_AT_A_TIME, len(devices) - 1))
        self._round_bytes = bucket_bytes // (2 * peers) // _ALIGNMENT * _ALIGNMENT

    def exchange(self, outgoing: Iterable[Piece], incoming: Iterable[Piece]) -> None:
        rank = dist.get_rank()
        windows: dict[int, dict[tuple[bool, int], list[Piece]]] = defaultdict(dict)
        for sending, pieces in ((False, incoming), (True, outgoing)):
            for piece in pieces:
                peer = self._ranks[piece.peer]
                distance = (peer - rank if sending else rank - peer) % len(self._ranks)
                window = windows[(distance - 1) // _PEERS_AT_A_TIME]
                window.setdefault((sending, peer), []).append(piece)
        for _, window in sorted(windows.items()):
            for rounds in itertools.zip_longest(*map(self._rounds, window.values()), fillvalue=[]):
                self._run_round(
                    (sending, peer, message)
                    for (sending, peer), messages in zip(window, rounds, strict=True)
                    for message in messages
                )

    def _rounds(self, pieces: list[Piece]) -> Iterator[list[_Message]]:
        small: _Message = []
        large: list[_Message] = []
        total = 0
        for whole in pieces:
            for box in split_box(whole.box, self._round_bytes // whole.dtype.itemsize):
                piece = whole if box is whole.box else dataclasses.replace(whole, box=box)
                size = piece.padded_bytes
                if total + size > self._round_bytes:
                    yield list(filter(None, [small, *large]))
                    small, large, total = [], [], 0
                total += size
                if size >= _OWN_MESSAGE_BYTES:
                    large.append([piece])
                else:
                    small.append(piece)
        yield list(filter(None, [small, *large]))

    def _run_round(self, messages: Iterable[tuple[bool, int, _Message]]) -> None:
        operations = []
        staged: list[tuple[Piece, torch.Tensor]] = []
        for sending, peer, message in messages:
            buffer = self._in_place(message)
            if buffer is None:
                buffer, slots = self._stage(message)
                for piece, slot in zip(message, slots, strict=True):
                    if sending:
                        slot.copy_(piece.view(piece.box))
                    else:
                        staged.append((piece, slot))
            size = sum(piece.bytes for piece in message)
            self.sent_bytes += size if sending else 0
            self.received_bytes += 0 if sending else size
            direction = dist.isend if sending else dist.irecv
            operations.append(dist.P2POp(direction, buffer, peer))
        for work in dist.batch_isend_irecv(operations) if operations else []:
            work.wait()
        for piece, slot in staged:
            view = piece.view(piece.box)
            (view.add_ if piece.adds else view.copy_)(slot)

    def _in_place(self, message: _Message) -> torch.Tensor | None:
        """The bytes of a message that needs no staging."""
        piece = message[0]
        if len(message) > 1 or piece.adds:
            return None
        view = piece.view(piece.box)
        if view.dtype != piece.dtype or view.device != self._device or not view.is_contiguous():
            return None
        return as_bytes(view)

    def _stage(self, message: _Message) -> tuple[torch.Tensor, list[torch.Tensor]]:
        starts = list(itertools.accumulate((p.padded_bytes for p in message[:-1]), initial=0))
        buffer = torch.empty(starts[-1] + message[-1].bytes, dtype=torch.uint8, device=self._device)
        return buffer, [
            buffer[start : start + piece.bytes].view(piece.dtype).view(box_shape(piece.box))
            for start, piece in zip(starts, message, strict=True)
        ]
