"""Which elements of a tensor each device holds, by the API's rules."""

import bisect
import dataclasses
import functools
import itertools
import math
import operator
from collections.abc import Iterator, Sequence

import torch

from shardplan import v1

Box = tuple[range, ...]
"""A range of indices in each dimension."""

_START = operator.attrgetter("start")
_STOP = operator.attrgetter("stop")


def box_shape(box: Box) -> tuple[int, ...]:
    return tuple(map(len, box))


def box_size(box: Box) -> int:
    return math.prod(map(len, box))


def split_box(box: Box, most: int) -> Iterator[Box]:
    """Boxes of at most `most` elements, in row-major order. None is empty."""
    size = box_size(box)
    if size <= most:
        yield from [box] * bool(size)
        return
    rows = max(1, most // (size // len(box[0])))
    for start in range(0, len(box[0]), rows):
        for rest in split_box(box[1:], most):
            yield (box[0][start : start + rows], *rest)


@dataclasses.dataclass(frozen=True)
class Tile:
    """In each dimension, the ascending ranges that a device's local tensor puts end to end."""

    dims: tuple[tuple[range, ...], ...]

    @functools.cached_property
    def shape(self) -> tuple[int, ...]:
        return tuple(sum(map(len, ranges)) for ranges in self.dims)

    @functools.cached_property
    def _offsets(self) -> list[list[int]]:
        return [list(itertools.accumulate(map(len, ranges), initial=0)) for ranges in self.dims]

    def overlap(self, other: "Tile") -> Iterator[Box]:
        return itertools.product(*map(_common, self.dims, other.dims))

    def locate(self, box: Box) -> tuple[slice, ...] | None:
        """Where the local tensor has the box, if it has all of it."""
        slices = []
        for ranges, offsets, wanted in zip(self.dims, self._offsets, box, strict=True):
            index = bisect.bisect_right(ranges, wanted.start, key=_START) - 1
            if index < 0 or wanted.stop > ranges[index].stop:
                return None
            start = offsets[index] + wanted.start - ranges[index].start
            slices.append(slice(start, start + len(wanted)))
        return tuple(slices)

    def view(self, local: torch.Tensor, box: Box) -> torch.Tensor:
        slices = self.locate(box)
        if slices is None:
            raise RuntimeError(f"the plan wants {box} of a device that has {self.dims}")
        return local[slices]


def _common(ours: Sequence[range], theirs: Sequence[range]) -> Iterator[range]:
    for own in ours:
        first = bisect.bisect_right(theirs, own.start, key=_STOP)
        for other in theirs[first : bisect.bisect_left(theirs, own.stop, key=_START)]:
            yield range(max(own.start, other.start), min(own.stop, other.stop))


class Grid:
    """A mesh, indexed by device."""

    def __init__(self, mesh: v1.Mesh) -> None:
        self.sizes = {axis.name: axis.size for axis in mesh.axes}
        self.devices = list(mesh.devices) or list(range(math.prod(self.sizes.values())))
        self.positions = {device: position for position, device in enumerate(self.devices)}
        sizes = list(self.sizes.values())
        self._strides = {name: math.prod(sizes[i + 1 :]) for i, name in enumerate(self.sizes)}

    def index(self, device: int, axis: str) -> int:
        return self.positions[device] // self._strides[axis] % self.sizes[axis]

    def group(self, device: int, axes: Sequence[str]) -> list[int]:
        """The devices that differ from this one only along `axes`."""
        positions = [self.positions[device]]
        for axis in axes:
            steps = [i - self.index(device, axis) for i in range(self.sizes[axis])]
            positions = [at + step * self._strides[axis] for at in positions for step in steps]
        return [self.devices[position] for position in positions]

    def tile(self, device: int, shape: Sequence[int], layout: v1.Layout) -> Tile | None:
        """None if the device has no share, which is not the same as an empty one."""
        if device not in self.positions or any(
            self.index(device, only.axis) != only.index for only in layout.at
        ):
            return None
        dims = itertools.chain(layout.dims, itertools.repeat(v1.Layout.Dim()))
        return Tile(tuple(map(functools.partial(self._ranges, device), shape, dims)))

    def _ranges(self, device: int, length: int, dim: v1.Layout.Dim) -> tuple[range, ...]:
        unit = dim.unit or 1
        ranges: list[range] = []
        start = 0
        for segment in dim.segments or [length]:
            units = range(start // unit, (start + segment) // unit)
            start += segment
            for axis in dim.axes:
                index, size = self.index(device, axis), self.sizes[axis]
                if dim.unit and len(units) < size:
                    units = units[index * len(units) // size :][:1]
                else:
                    chunk = -(-len(units) // size)
                    units = units[index * chunk : (index + 1) * chunk]
            if not units:
                continue
            joins = ranges and ranges[-1].stop == units.start * unit
            ranges.append(
                range(ranges.pop().start if joins else units.start * unit, units.stop * unit)
            )
        return tuple(ranges)
