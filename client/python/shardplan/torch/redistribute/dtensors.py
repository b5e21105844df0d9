"""Describes DTensors and state dicts in the API's terms."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.tensor import DTensor, Partial, Placement, Replicate, Shard
from torch.distributed.tensor.placement_types import _StridedShard

from shardplan import v1
from shardplan.torch.dtypes import dtype_name


def map_tensors(state: Any, convert: Callable[[str, torch.Tensor], Any], path: str = "") -> Any:
    """Rebuilds nested dicts and lists with each tensor converted.

    A tensor's name is its keys joined by dots, as in a Distributed Checkpoint.
    """
    if isinstance(state, torch.Tensor):
        return convert(path, state)
    prefix = f"{path}." if path else ""
    if isinstance(state, Mapping):
        return {key: map_tensors(value, convert, f"{prefix}{key}") for key, value in state.items()}
    if type(state) in (list, tuple):
        items = (map_tensors(value, convert, f"{prefix}{i}") for i, value in enumerate(state))
        return type(state)(items)
    return state


def named_tensors(state: Mapping[Any, Any]) -> dict[str, torch.Tensor]:
    """The tensors of a nested state dict, by the names that requests give them."""
    tensors: dict[str, torch.Tensor] = {}

    def add(name: str, tensor: torch.Tensor) -> None:
        if name in tensors:
            raise ValueError(f"two tensors of the state dict have the name {name!r}")
        tensors[name] = tensor

    map_tensors(state, add)
    return tensors


def axis_names(mesh: DeviceMesh) -> list[str]:
    """Those of a mesh without names are "0", "1", ..."""
    return list(mesh.mesh_dim_names or map(str, range(mesh.ndim)))


def describe_mesh(mesh: DeviceMesh) -> v1.Mesh:
    """With ranks as the device numbers."""
    axes = zip(axis_names(mesh), mesh.shape, strict=True)
    return v1.Mesh(
        axes=[v1.Mesh.Axis(name=name, size=size) for name, size in axes],
        devices=mesh.mesh.flatten().tolist(),
    )


def describe_layout(mesh: DeviceMesh, placements: Sequence[Placement], dims: int) -> v1.Layout:
    """Of a tensor with `dims` dimensions."""
    if len(placements) != mesh.ndim:
        raise ValueError(f"a mesh of {mesh.ndim} axes needs as many placements, not {placements}")
    sizes = dict(zip(axis_names(mesh), mesh.shape, strict=True))
    layout = v1.Layout(dims=[v1.Layout.Dim() for _ in range(dims)])
    for axis, placement in reversed(list(zip(sizes, placements, strict=True))):
        if isinstance(placement, Shard | _StridedShard) and -dims <= placement.dim < dims:
            # A strided shard splits what later axes left, as FSDP does over tensor parallelism.
            axes = layout.dims[placement.dim].axes
            outer_shards = [math.prod(sizes[a] for a in axes[:i]) for i in range(len(axes) + 1)]
            factor = getattr(placement, "split_factor", 1)
            if factor in outer_shards:
                axes.insert(outer_shards.index(factor), axis)
                continue
        elif type(placement) is Partial and placement.reduce_op == "sum":
            layout.partial.insert(0, axis)
            continue
        elif isinstance(placement, Replicate):
            continue
        raise ValueError(f"no layout has {placement!r} on axis {axis!r}, in {dims} dimensions")
    return layout


def redistribute_request(
    state: Mapping[Any, Any], *, source_mesh: DeviceMesh | None = None
) -> v1.RedistributeRequest:
    """A request with the source side of every tensor in a nested state dict, sorted by name.

    Each `target` starts as a copy of its `source`. `source_mesh` defaults to the DTensors' mesh
    with the most axes. A DTensor on a slice of it is replicated along the other axes, and a
    plain tensor along all.
    """
    tensors = named_tensors(state)
    meshes = {t.device_mesh: None for t in tensors.values() if isinstance(t, DTensor)}
    if source_mesh is None:
        if not meshes:
            raise ValueError("the state has no DTensor, so pass source_mesh")
        source_mesh = max(meshes, key=lambda mesh: mesh.ndim)
    for mesh in meshes:
        _check_is_slice(mesh, source_mesh)

    request = v1.RedistributeRequest(source_mesh=describe_mesh(source_mesh))
    for name, tensor in sorted(tensors.items()):
        layout = v1.Layout()
        if isinstance(tensor, DTensor):
            try:
                layout = describe_layout(tensor.device_mesh, tensor.placements, tensor.dim())
            except ValueError as error:
                raise ValueError(f"{name}: {error}") from None
        dtype = dtype_name(tensor.dtype)
        request.tensors.add(
            name=name, shape=tensor.shape, dtype=dtype, source=layout, target=layout
        )
    return request


def _check_is_slice(mesh: DeviceMesh, whole: DeviceMesh) -> None:
    names, whole_names = axis_names(mesh), axis_names(whole)
    if set(names) <= set(whole_names):
        dims = [whole_names.index(name) for name in names]
        slices = whole.mesh.movedim(dims, list(range(-len(dims), 0)))
        if slices.shape[-len(dims) :] == mesh.shape and any(
            torch.equal(ranks, mesh.mesh) for ranks in slices.reshape(-1, *mesh.shape)
        ):
            return
    raise ValueError(f"a DTensor is on {mesh}, which is no slice of the source mesh, {whole}")
