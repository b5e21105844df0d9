"""Measures a Dataset for AutoTune, and turns the answer into DataLoader's arguments."""

import dataclasses
import functools
import random
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy
import torch
from torch.utils._pytree import tree_leaves
from torch.utils.data import DataLoader, Dataset, IterableDataset, default_collate

from shardplan import v1


def measure_dataset(
    dataset: Any,
    batch_size: int,
    *,
    transforms: Sequence[Callable[[Any], Any]] = (),
    collate_fn: Callable[[list[Any]], Any] = default_collate,
    batches: int = 4,
) -> v1.InputPipeline:
    """Times `batches` batches of random samples, after one to warm up, in a DataLoader worker.

    `dataset` is map-style. `transforms` are applied to each sample in turn and timed one by one;
    whatever the dataset does itself counts as its reading.
    """
    if isinstance(dataset, IterableDataset) or not hasattr(dataset, "__len__"):
        raise TypeError("measure_dataset takes a map-style dataset, with __getitem__ and __len__")
    if len(dataset) == 0:
        raise ValueError("the dataset is empty")
    if batch_size < 1 or batches < 1:
        raise ValueError("batch_size and batches must be at least 1")
    trial = _Trial(dataset, batch_size, transforms, collate_fn, batches)
    # A generator of its own leaves the script's random numbers as they were.
    (encoded,) = DataLoader(trial, batch_size=None, num_workers=1, generator=torch.Generator())
    return v1.InputPipeline.FromString(encoded)


def dataloader_arguments(response: v1.AutoTuneResponse, host: int = 0) -> dict[str, Any]:
    """DataLoader's keyword arguments on that entry of the inventory's `hosts`."""
    if not 0 <= host < len(response.input_plans) or not response.input_plans[host].HasField("pool"):
        raise ValueError(
            f"the response has no pool of workers for host {host}: "
            "ask with an input_pipeline that has shared_workers"
        )
    pool = response.input_plans[host].pool
    return {"num_workers": pool.workers, "prefetch_factor": pool.prefetch}


@dataclasses.dataclass
class _Meter:
    """Adds up what one operator takes."""

    name: str
    kind: v1.Operator.Kind
    outputs: int = 0
    cpu_seconds: float = 0
    wait_seconds: float = 0
    output_bytes: int = 0

    def run(self, work: Callable[[], list[Any]]) -> list[Any]:
        unblocked, cpu = _unblocked_clock(), time.process_time()
        outputs = work()
        cpu = time.process_time() - cpu
        self.wait_seconds += _unblocked_clock() - unblocked - cpu
        self.cpu_seconds += cpu
        self.outputs += len(outputs)
        self.output_bytes += sum(map(_size, tree_leaves(outputs)))
        return outputs

    def operator(self) -> v1.Operator:
        return v1.Operator(
            name=self.name,
            kind=self.kind,
            cpu_seconds=self.cpu_seconds / self.outputs,
            wait_seconds=max(0, self.wait_seconds) / self.outputs,
            output_bytes=self.output_bytes // self.outputs,
        )


@dataclasses.dataclass
class _Trial(Dataset[bytes]):
    """A dataset whose one item is the measurement, so that it is taken as a worker runs."""

    dataset: Any
    batch_size: int
    transforms: Sequence[Callable[[Any], Any]]
    collate_fn: Callable[[list[Any]], Any]
    batches: int

    def __len__(self) -> int:
        return 1

    def __getitem__(self, index: int) -> bytes:
        picker = random.Random(0)
        self._measure(1, picker)
        pipeline = v1.InputPipeline(
            operators=[meter.operator() for meter in self._measure(self.batches, picker)],
            shared_workers=True,
        )
        pipeline.operators[0].worker_bytes = _private_bytes()
        pipeline.operators[-1].inputs_per_output = self.batch_size
        return pipeline.SerializeToString()

    def _measure(self, batches: int, picker: random.Random) -> list[_Meter]:
        read = _Meter("read", v1.Operator.SOURCE)
        maps = [
            _Meter(f"{index}:{getattr(step, '__name__', type(step).__name__)}", v1.Operator.MAP)
            for index, step in enumerate(self.transforms)
        ]
        collate = _Meter("collate", v1.Operator.BATCH)
        for _ in range(batches):
            indices = picker.choices(range(len(self.dataset)), k=self.batch_size)
            samples = read.run(functools.partial(self._read, indices))
            for meter, transform in zip(maps, self.transforms, strict=True):
                samples = meter.run(functools.partial(list, map(transform, samples)))
            collate.run(functools.partial(list, map(self.collate_fn, [samples])))
        return [read, *maps, collate]

    def _read(self, indices: list[int]) -> list[Any]:
        if read_many := getattr(self.dataset, "__getitems__", None):
            return list(read_many(indices))
        return [self.dataset[index] for index in indices]


def _unblocked_clock() -> float:
    """Seconds, less those spent in the queue for a core: a busy host is not a slow disk."""
    statistics = Path("/proc/thread-self/schedstat")
    queued = int(statistics.read_text().split()[1]) / 1e9 if statistics.exists() else 0
    return time.perf_counter() - queued


def _private_bytes() -> int:
    lines = Path("/proc/self/smaps").read_text().splitlines()
    return 1024 * sum(int(line.split()[1]) for line in lines if line.startswith("Private_Dirty:"))


def _size(leaf: Any) -> int:
    if isinstance(leaf, torch.Tensor):
        return leaf.nbytes
    if hasattr(leaf, "__array_interface__"):  # NumPy's arrays and Pillow's images.
        return numpy.asarray(leaf).nbytes
    # Mappings and dataclasses that pytree does not know, such as a tokenizer's output.
    if hasattr(leaf, "__dict__"):
        fields = tree_leaves(vars(leaf))
        return sum(
            _size(field) for field in fields if isinstance(field, torch.Tensor | numpy.ndarray)
        )
    return sys.getsizeof(leaf)
