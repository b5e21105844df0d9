"""Reads a tile by boxes of another global shape, where the tile is no box of that shape."""

from collections.abc import Sequence

import torch

from shardplan.torch.redistribute.tiles import Box, Tile, box_shape, split_box

# Indices take several times the memory of the elements, so few are made at a time.
_ELEMENTS_AT_A_TIME = 1 << 16


class ReshapedTile:
    def __init__(
        self, local: torch.Tensor, tile: Tile, shape: Sequence[int], new_shape: Sequence[int]
    ) -> None:
        self._local = local
        self._shape = shape
        self._new_shape = new_shape
        self._range_ends = [
            [
                torch.tensor([getattr(held, end) for held in ranges], device=local.device)
                for end in ("start", "stop")
            ]
            for ranges in tile.dims
        ]

    def read(self, box: Box) -> torch.Tensor:
        """Elements that the tile lacks get arbitrary values."""
        result = self._local.new_empty(box_shape(box))
        self.read_into(result, box)
        return result

    def read_into(self, result: torch.Tensor, box: Box) -> None:
        if not self._local.numel():
            return
        whole = Tile(tuple((indices,) for indices in box))
        for piece in split_box(box, _ELEMENTS_AT_A_TIME):
            whole.view(result, piece).copy_(self._local[self._local_indices(piece)])

    def _local_indices(self, box: Box) -> tuple[torch.Tensor, ...]:
        device = self._local.device
        flat = torch.zeros((), dtype=torch.int64, device=device)
        for length, indices in zip(self._new_shape, box, strict=True):
            flat = flat[..., None] * length + torch.arange(
                indices.start, indices.stop, device=device
            )
        local = []
        for dim in reversed(range(len(self._shape))):
            flat, index = flat // self._shape[dim], flat % self._shape[dim]
            starts, stops = self._range_ends[dim]
            held = (torch.bucketize(index, starts, right=True) - 1).clamp_(min=0)
            shifts = (stops - starts).cumsum(0) - stops
            local.append((index + shifts[held]).clamp_(0, self._local.shape[dim] - 1))
        return tuple(reversed(local))
