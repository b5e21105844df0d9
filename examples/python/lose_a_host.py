"""A job under FSDP and Adam loses one of its four processes, and goes on with three.

python lose_a_host.py FOLDER
"""

import multiprocessing
import os
import sys
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch import nn
from torch.distributed.checkpoint.state_dict import get_state_dict, set_state_dict
from torch.distributed.device_mesh import DeviceMesh, init_device_mesh
from torch.distributed.fsdp import fully_shard

import shardplan
from shardplan.torch import reshard

LOST = 2
SURVIVORS = [0, 1, 3]


def make_model() -> nn.Module:
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(16, 50), nn.GELU(), nn.Linear(50, 1))


def make_batch(step: int) -> torch.Tensor:
    return torch.randn(24, 16, generator=torch.Generator().manual_seed(step))


def train_step(model: nn.Module, optimizer: torch.optim.Optimizer, samples: torch.Tensor) -> None:
    (model(samples).squeeze(1) - samples.sum(1)).square().mean().backward()
    optimizer.step()
    optimizer.zero_grad()


def state_of(model: nn.Module, optimizer: torch.optim.Optimizer) -> dict[str, Any]:
    weights, adam = get_state_dict(model, optimizer)
    return {"model": weights, "optimizer": adam}


def start(folder: Path, rank: int, size: int) -> tuple[DeviceMesh, nn.Module, torch.optim.Adam]:
    dist.init_process_group("gloo", f"file://{folder}/group-{size}", rank=rank, world_size=size)
    mesh = init_device_mesh("cpu", (size,), mesh_dim_names=("fsdp",))
    model = make_model()
    fully_shard(model, mesh=mesh)
    return mesh, model, torch.optim.Adam(model.parameters(), lr=0.01)


def run(rank: int, folder: Path, planner: str) -> None:
    # 1. Train on four ranks, and save a checkpoint.
    mesh, model, optimizer = start(folder, rank, 4)
    for step in range(3):
        train_step(model, optimizer, make_batch(step).chunk(4)[rank])
    state = state_of(model, optimizer)
    dcp.save(state, checkpoint_id=folder / "step-3")

    # 2. One process dies. The others keep their state, and form a new group.
    if rank == LOST:
        os._exit(1)
    dist.destroy_process_group()
    rank = SURVIVORS.index(rank)
    mesh, model, optimizer = start(folder, rank, 3)

    # 3. Survivors send each other what they hold. Only the lost shards come from the checkpoint.
    with shardplan.Client(planner) as client:
        state = reshard(
            client, state, mesh, old_ranks=SURVIVORS, checkpoint=folder / "step-3", same_step=True
        )
    set_state_dict(
        model, optimizer, model_state_dict=state["model"], optim_state_dict=state["optimizer"]
    )

    # 4. Go on.
    for step in range(3, 6):
        train_step(model, optimizer, make_batch(step).chunk(3)[rank])
    dcp.save(state_of(model, optimizer), checkpoint_id=folder / "step-6")
    dist.destroy_process_group()


def main(folder: Path) -> None:
    folder.mkdir(parents=True)
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["shardplan.torch", "torch.distributed.fsdp"])
    with shardplan.local_server() as client:
        ranks = [context.Process(target=run, args=(i, folder, client.address)) for i in range(4)]
        for process in ranks:
            process.start()
        for process in ranks:
            process.join()
    if any(ranks[rank].exitcode for rank in SURVIVORS):
        sys.exit("a survivor failed")
    print(f"ranks {SURVIVORS} went on to step 6, and saved it in {folder / 'step-6'}")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
