"""Reads boxes of tensors from a PyTorch Distributed Checkpoint."""

import math
import os
from collections.abc import Sequence

import torch
from torch.distributed.checkpoint import (
    ChunkStorageMetadata,
    DefaultLoadPlanner,
    FileSystemReader,
    LoadPlan,
    ReadItem,
    StorageReader,
    TensorStorageMetadata,
)
from torch.distributed.checkpoint.planner_helpers import create_read_items_for_chunk_list

from shardplan.torch.redistribute.tiles import Box, box_shape

CheckpointSource = str | os.PathLike[str] | StorageReader


class Checkpoint:
    def __init__(self, source: CheckpointSource) -> None:
        self.failure: Exception | None = None
        """The first read's that failed. It is not raised, since other ranks wait for this one."""
        self._reader = source if isinstance(source, StorageReader) else FileSystemReader(source)
        self._metadata = self._reader.read_metadata()
        self._reader.set_up_storage_reader(self._metadata, False)

    def check(self, name: str, shape: Sequence[int]) -> None:
        if tuple(saved := self._entry(name).size) != tuple(shape):
            raise ValueError(f"the checkpoint has {name!r} as {tuple(saved)}, not {tuple(shape)}")

    def read_into(self, result: torch.Tensor, name: str, box: Box, shape: Sequence[int]) -> None:
        """`box` is of `shape`, to which the saved tensor is reshaped."""
        try:
            if self.failure is None:
                self._read_reshaped(result, name, box, shape)
        except Exception as error:
            self.failure = error

    def _read_reshaped(
        self, result: torch.Tensor, name: str, box: Box, shape: Sequence[int]
    ) -> None:
        entry = self._entry(name)
        if tuple(entry.size) == tuple(shape):
            self._read(result, name, box)
            return
        first = last = 0
        for length, indices in zip(shape, box, strict=True):
            first, last = first * length + indices[0], last * length + indices[-1]
        row = math.prod(entry.size[1:])
        rows = (range(first // row, last // row + 1), *map(range, entry.size[1:]))[
            : len(entry.size)
        ]
        saved = torch.empty(box_shape(rows), dtype=entry.properties.dtype)
        self._read(saved, name, rows)
        strides = [math.prod(shape[dim + 1 :]) for dim in range(len(shape))]
        result.copy_(saved.as_strided(box_shape(box), strides, first % row))

    def _entry(self, name: str) -> TensorStorageMetadata:
        entry = self._metadata.state_dict_metadata.get(name)
        if not isinstance(entry, TensorStorageMetadata):
            raise ValueError(f"the checkpoint has no tensor named {name!r}")
        return entry

    def _read(self, result: torch.Tensor, name: str, box: Box) -> None:
        offsets = torch.Size(indices.start for indices in box)
        chunk = ChunkStorageMetadata(offsets, torch.Size(box_shape(box)))
        items = create_read_items_for_chunk_list(name, self._entry(name), [chunk])
        if sum(math.prod(item.lengths) for item in items) < result.numel():
            raise ValueError(f"the checkpoint lacks some of {name!r}")
        self._reader.read_data(LoadPlan(items), _Destination(result)).wait()


class _Destination(DefaultLoadPlanner):
    def __init__(self, tensor: torch.Tensor) -> None:
        super().__init__()
        self._tensor = tensor

    def resolve_tensor(self, read_item: ReadItem) -> torch.Tensor:
        region: torch.Tensor = self.transform_tensor(read_item, self._tensor)
        return region
