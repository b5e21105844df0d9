"""Times plans beside DTensor.redistribute, on four processes over gloo on loopback.

.python/bin/python tests/python/benchmark_redistribute.py build/bin/shardplan-server
"""

import os
import statistics
import sys
import time
from pathlib import Path

import torch
import torch.distributed as dist
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import DTensor, Partial, Replicate, Shard, distribute_tensor

import shardplan
from ranks import Ranks
from shardplan.torch import describe_layout, execute_redistribution, redistribute_request

ROUNDS = 7
LARGE = [(4096, 2048)]
CASES = {
    "Gather 32 MiB": (LARGE, [Shard(0)], [Replicate()]),
    "Rows to columns": (LARGE, [Shard(0)], [Shard(1)]),
    "The same, 4099 x 2047": ([(4099, 2047)], [Shard(0)], [Shard(1)]),
    "Sum to rows": (LARGE, [Partial()], [Shard(0)]),
    "Sum to all": (LARGE, [Partial()], [Replicate()]),
    "Swap the axes of a 2 x 2 mesh": (LARGE, [Shard(0), Shard(1)], [Shard(1), Shard(0)]),
    "FSDP to tensor parallel, 2 x 2": (LARGE, [Shard(0), Shard(0)], [Replicate(), Shard(1)]),
    "The same, 200 tensors of 64 KiB": (
        [(128, 128)] * 200,
        [Shard(0), Shard(0)],
        [Replicate(), Shard(1)],
    ),
    "Gather one tensor of 64 KiB": ([(128, 128)], [Shard(0)], [Replicate()]),
}


def written_bytes():
    """Gloo writes its messages to sockets, which the kernel counts."""
    return int(Path("/proc/self/io").read_text().split("wchar:")[1].split()[0])


def measure(work):
    dist.barrier()
    before = (time.perf_counter(), time.process_time(), written_bytes())
    result = work()
    dist.barrier()
    after = (time.perf_counter(), time.process_time(), written_bytes())
    return result, [end - start for start, end in zip(before, after, strict=True)]


def run_case(address, name):
    shapes, source, target = CASES[name]
    mesh = init_device_mesh("cpu", (4,) if len(source) == 1 else (2, 2))
    state = {}
    for index, shape in enumerate(shapes):
        whole = torch.randint(100, shape).float()
        place = DTensor.from_local if source[0].is_partial() else distribute_tensor
        state[f"t{index}"] = place(whole, mesh, source)

    def ours():
        request = redistribute_request(state)
        layout = describe_layout(mesh, target, 2)
        for move in request.tensors:
            move.target.CopyFrom(layout)
        return execute_redistribution(request, client.redistribute(request), state).tensors

    def theirs():
        return {key: tensor.redistribute(mesh, target).to_local() for key, tensor in state.items()}

    figures = []
    with shardplan.Client(address) as client:
        for _ in range(ROUNDS + 1):
            (our_tiles, our_figures), (their_tiles, their_figures) = measure(ours), measure(theirs)
            assert all(torch.equal(our_tiles[key], their_tiles[key]) for key in state)
            figures.append(our_figures + their_figures)
    return [statistics.median(column) for column in zip(*figures[1:], strict=True)]


def main(server):
    print(f"PyTorch {torch.__version__}, {os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}")
    print("Each cell is ours / DTensor's, over all ranks. Ours includes the call to the planner.\n")
    print("| Case | Sent, MiB | Wall, ms | CPU, ms |\n| --- | ---: | ---: | ---: |")
    ranks = Ranks(4)
    with shardplan.local_server(server) as client:
        for name in CASES:
            totals = [
                sum(column)
                for column in zip(*ranks.run(run_case, client.address, name), strict=True)
            ]
            cells = [
                f"{totals[index] * scale:.1f} / {totals[index + 3] * scale:.1f}"
                for index, scale in ((2, 2**-20), (0, 1000 / 4), (1, 1000))
            ]
            print(f"| {name} | {' | '.join(cells)} |", flush=True)
    ranks.close()


if __name__ == "__main__":
    main(sys.argv[1])
