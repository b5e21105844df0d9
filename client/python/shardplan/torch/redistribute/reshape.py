"""Sees a tile in the global shape that an exchange's boxes have."""

import math
from collections.abc import Sequence

import numpy
from numpy.typing import NDArray

from shardplan.torch.redistribute.tiles import Tile


def reshape_tile(tile: Tile | None, shape: Sequence[int], new_shape: Sequence[int]) -> Tile | None:
    """The same elements in the same order, or None if there are none.

    The planner picks a shape in which they are again all combinations of some indices of each
    dimension. So a line through the first element shows a dimension's indices.
    """
    if tile is None or not all(tile.shape):
        return None
    if tuple(shape) == tuple(new_shape):
        return tile
    starts, stops = _flat_runs(tile, shape)
    dims = []
    for dim, length in enumerate(new_shape):
        stride = math.prod(new_shape[dim + 1 :])
        origin = starts[0] - starts[0] // stride % length * stride
        firsts, ends = (numpy.clip(-((origin - at) // stride), 0, length) for at in (starts, stops))
        firsts, ends = firsts[firsts < ends], ends[firsts < ends]
        gaps = firsts[1:] > ends[:-1]
        firsts, ends = firsts[numpy.append(True, gaps)], ends[numpy.append(gaps, True)]
        dims.append(tuple(map(range, firsts.tolist(), ends.tolist())))
    reshaped = Tile(tuple(dims))
    if math.prod(reshaped.shape) != math.prod(tile.shape):
        raise RuntimeError(f"the plan's shape {tuple(new_shape)} breaks up the tile {tile.dims}")
    return reshaped


def _flat_runs(
    tile: Tile, shape: Sequence[int]
) -> tuple[NDArray[numpy.int64], NDArray[numpy.int64]]:
    """Where the tile's runs of consecutive elements start and stop, in row-major order."""
    split_dims = [dim for dim, length in enumerate(shape) if tile.shape[dim] < length]
    if not split_dims:
        return numpy.array([0]), numpy.array([math.prod(shape)])
    last = split_dims[-1]
    rows = numpy.array([0])
    for dim in range(last):
        indices = numpy.concatenate([numpy.arange(r.start, r.stop) for r in tile.dims[dim]])
        rows = numpy.add.outer(rows * shape[dim], indices).ravel()
    ends = numpy.array([(held.start, held.stop) for held in tile.dims[last]])
    runs = numpy.add.outer(rows * shape[last], ends).reshape(-1, 2) * math.prod(shape[last + 1 :])
    return runs[:, 0], runs[:, 1]
