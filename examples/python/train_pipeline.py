"""Trains a Hugging Face language model as a pipeline over the processes of one host.

torchrun --nproc-per-node 2 train_pipeline.py distilbert/distilgpt2
"""

import os
import sys

import torch
import torch.distributed as dist
from transformers import AutoModelForCausalLM, AutoTokenizer

import shardplan
from shardplan.torch import Pipeline, import_model, local_host, plan_pipeline

SENTENCES = [
    "A pipeline gives each device a few of the model's layers, and no more.",
    "Micro-batches follow each other through it, so that all devices are busy.",
    "The embedding and the head share one weight, which two devices then hold.",
    "Each device updates only the weights that its own part of the model reads.",
]


def main(name: str) -> None:
    on_gpu = torch.cuda.is_available()
    if on_gpu:
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    dist.init_process_group("nccl" if on_gpu else "gloo")
    ranks = dist.get_world_size()

    # 1. Import the model, with one micro-batch as the example.
    module = AutoModelForCausalLM.from_pretrained(name).train()
    batch = torch.tensor(
        [ids[:12] for ids in AutoTokenizer.from_pretrained(name)(SENTENCES).input_ids]
    )
    example = {"input_ids": batch[:1], "labels": batch[:1], "use_cache": False}
    model = import_model(module, kwargs=example, device_type="cuda" if on_gpu else "cpu")

    # 2. Describe the hardware. GPUs are in the catalog; a CPU's figures here are rough guesses.
    host = local_host()
    if not on_gpu:
        host.devices.add(
            kind="cpu",
            count=ranks,
            memory_bytes=host.memory_bytes // ranks,
            flops_per_second=5e10,
            memory_bytes_per_second=1e10,
            link={"bytes_per_second": 1e9},
        )

    # 3. Plan. Every rank asks for itself, and gets the same answer.
    with shardplan.local_server() as client:
        plan = plan_pipeline(
            client,
            model,
            shardplan.v1.Inventory(hosts=[host]),
            training={"micro_batches": len(batch)},
            throughput={"parts": ranks},
        )
    if dist.get_rank() == 0:
        for part in plan.parts:
            print(f"rank {part.devices[0]}: {len(part.nodes)} nodes, {part.memory.peak_bytes:,} B")

    # 4. Train. Each rank has an optimizer for its own weights.
    with Pipeline(model, plan) as pipeline:
        optimizer = torch.optim.AdamW(pipeline.parameter_groups(), lr=1e-4, fused=True)
        for step in range(3):
            loss = pipeline.step(input_ids=batch, labels=batch, use_cache=False)
            optimizer.step()
            optimizer.zero_grad()
            if dist.get_rank() == 0:
                print(f"step {step}: loss {loss:.3f}")
    dist.destroy_process_group()


if __name__ == "__main__":
    main(sys.argv[1])
