"""Random layouts, and their tiles by a reading of the API that shares no code with the package."""

import itertools
import math
import zlib

import torch

from shardplan import v1

DTYPES = {"f32": torch.float32, "bf16": torch.bfloat16, "i64": torch.int64}


def mesh(devices=(), **axes):
    return v1.Mesh(axes=[{"name": k, "size": size} for k, size in axes.items()], devices=devices)


def coordinates(mesh):
    """By device."""
    points = itertools.product(*(range(axis.size) for axis in mesh.axes))
    names = [axis.name for axis in mesh.axes]
    return {
        mesh.devices[i] if mesh.devices else i: dict(zip(names, point, strict=True))
        for i, point in enumerate(points)
    }


def tile(whole, mesh, layout, device):
    point = coordinates(mesh).get(device)
    if point is None or any(point[only.axis] != only.index for only in layout.at):
        return None
    sizes = {axis.name: axis.size for axis in mesh.axes}
    for d, dim in enumerate(layout.dims):
        kept = []
        for segment in torch.arange(whole.shape[d]).split(list(dim.segments) or [whole.shape[d]]):
            units = segment.view(len(segment) // (dim.unit or 1), dim.unit or 1)
            for axis in dim.axes:
                if dim.unit and len(units) < sizes[axis]:
                    units = units[point[axis] * len(units) // sizes[axis] :][:1]
                else:
                    units = (*units.chunk(sizes[axis]), *[units[:0]] * sizes[axis])[point[axis]]
            kept.append(units.flatten())
        whole = whole.index_select(d, torch.cat(kept))
    return whole


def term(move, indices, step=0):
    """One term of the tensor's value. Terms of a sum are small integers, so that it is exact."""
    generator = torch.Generator().manual_seed(zlib.crc32(repr((move.name, indices, step)).encode()))
    shape = tuple(move.shape)
    if move.source.partial or move.dtype == "i64":
        return torch.randint(-30, 30, shape, generator=generator).to(DTYPES[move.dtype])
    return torch.randn(shape, generator=generator).to(DTYPES[move.dtype])


def value(move, mesh, step=0):
    sizes = {axis.name: axis.size for axis in mesh.axes}
    terms = itertools.product(*(range(sizes[axis]) for axis in move.source.partial))
    return sum(term(move, indices, step) for indices in terms)


def source_tile(move, mesh, device):
    point = coordinates(mesh).get(device)
    if point is None:
        return None
    whole = term(move, tuple(point[axis] for axis in move.source.partial))
    return tile(whole, mesh, move.source, device)


def random_mesh(rng, devices):
    size = rng.choice([len(devices)] * 4 + list(range(1, len(devices))))
    chosen = sorted(rng.sample(devices, size)) if rng.random() < 0.7 else rng.sample(devices, size)
    return mesh(chosen, a=2, b=2) if size == 4 and rng.random() < 0.7 else mesh(chosen, a=size)


def random_layout(rng, mesh, shape, partial_chance):
    layout = v1.Layout(dims=[{} for _ in shape])
    for axis in rng.sample(list(mesh.axes), len(mesh.axes)):
        if rng.random() < partial_chance:
            layout.partial.append(axis.name)
        elif rng.random() < 0.08:
            layout.at.add(axis=axis.name, index=rng.randrange(axis.size))
        elif shape and rng.random() < 0.8:
            rng.choice(layout.dims).axes.append(axis.name)
    for dim, length in zip(layout.dims, shape, strict=True):
        unit = 2 if length % 2 == 0 and rng.random() < 0.15 else 0
        dim.unit = unit
        if length > 3 and rng.random() < 0.15:
            first = rng.randrange(1, length // (unit or 1)) * (unit or 1)
            dim.segments[:] = [first, length - first]
    return layout


def random_move(rng, name, source_mesh, target_mesh):
    lengths = rng.choice([[4, 8, 12], [1, 2, 3, 4, 5, 6, 7, 8]])
    shape = [rng.choice(lengths) for _ in range(rng.choice([0, 1, 2, 2, 2, 3]))]
    new_shape = []
    if shape and rng.random() < 0.25:
        new_shape = rng.choice(
            [shape[::-1], [math.prod(shape)], [math.prod(shape[:-1]), shape[-1]]]
        )
    dtype = rng.choice(list(DTYPES))
    return v1.Move(
        name=name,
        shape=shape,
        dtype=dtype,
        source=random_layout(rng, source_mesh, shape, 0.2),
        target=random_layout(rng, target_mesh, new_shape or shape, 0.08),
        target_shape=new_shape,
        target_dtype=rng.choice(["f32", "bf16"]) if rng.random() < 0.2 else "",
    )
