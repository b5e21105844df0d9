"""Gives AutoTune's launch settings to the trainers' own parsers and validation, on a CPU."""

import argparse
import contextlib
import dataclasses
import importlib
import importlib.metadata
import io
import itertools
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

Json = dict[str, Any]

DENSE = {"kv_heads": 8, "vocab_size": 128256, "sequence_length": 8192}
# By TorchTitan's name for the model: its sizes, the hosts of eight H100s, and the batch.
JOBS: dict[str, tuple[Json, int, int]] = {
    "8B": (DENSE | {"layers": 32, "hidden_size": 4096, "ffn_size": 14336, "heads": 32}, 4, 128),
    "70B": (DENSE | {"layers": 80, "hidden_size": 8192, "ffn_size": 28672, "heads": 64}, 32, 512),
    "30B-A3B": (
        {
            "layers": 48,
            "hidden_size": 2048,
            "ffn_size": 768,
            "heads": 32,
            "kv_heads": 4,
            "head_size": 128,
            "vocab_size": 151936,
            "sequence_length": 4096,
            "experts": 128,
            "experts_per_token": 8,
        },
        8,
        256,
    ),
}
# Each steers the search to settings that it might not choose.
FIXED: list[Json] = [
    {},
    {"zero_stage": 0},
    {"zero_stage": 2},
    {"zero_stage": 3},
    {"recompute": "FULL"},
    {"recompute": "SELECTIVE"},
    {"data_shard": 2},
    {"context": 2},
    {"tensor": 2},
    {"schedule": "ONE_F_ONE_B", "pipeline": 4},
    {"schedule": "GPIPE"},
]


@dataclasses.dataclass(frozen=True)
class Case:
    flavor: str
    model: Json
    parallelism: Json
    launch: Json
    devices: int


def expect(name: str, read: object, planned: object) -> None:
    if read != planned:
        raise ValueError(f"the trainer reads {name} as {read}, and the plan has {planned}")


def find_cases(cli: str, trainer: str) -> Iterator[Case]:
    seen = set()
    for (flavor, (model, hosts, batch)), fixed in itertools.product(JOBS.items(), FIXED):
        host = {
            "count": hosts,
            "devices": [{"kind": "h100", "count": 8}],
            "network": {"bytes_per_second": 400e9},
        }
        job = {
            "transformer": model,
            "global_batch_size": batch,
            "trainer": trainer,
            "fixed": fixed,
            "max_candidates": 3,
        }
        call = subprocess.run(
            [cli, "autotune", "-", "--json"],
            input=json.dumps({"inventory": {"hosts": [host]}, "job": job}),
            text=True,
            capture_output=True,
            check=False,
        )
        # A trainer may lack a fixed setting, or nothing may fit with it.
        if call.returncode > 0 and fixed:
            continue
        if call.returncode != 0:
            sys.exit(f"{flavor} for {trainer}: {call.stderr}")
        for candidate in json.loads(call.stdout)["candidates"]:
            launch = candidate["launch"]
            if (key := (flavor, json.dumps(launch))) not in seen:
                seen.add(key)
                devices = len(candidate["mesh"]["devices"])
                yield Case(flavor, model, candidate["parallelism"], launch, devices)


def megatron_model_arguments(model: Json) -> list[str]:
    text = """--num-layers {layers} --hidden-size {hidden_size} --ffn-hidden-size {ffn_size}
        --num-attention-heads {heads} --group-query-attention --num-query-groups {kv_heads}
        --max-position-embeddings {sequence_length} --vocab-size {vocab_size} --swiglu
        --normalization RMSNorm --position-embedding-type rope --no-rope-fusion
        --disable-bias-linear --untie-embeddings-and-output-weights
        --tokenizer-type NullTokenizer --mock-data --train-iters 1 --eval-iters 0 --lr 1e-4"""
    if "experts" in model:
        text += """ --num-experts {experts} --moe-router-topk {experts_per_token}
            --kv-channels {head_size}"""
    return text.format(**model).split()


# Each trainer is imported by name, when its turn comes, so that linters need none of them.
def check_megatron(case: Case) -> None:
    arguments = importlib.import_module("megatron.training.arguments")
    utilities = importlib.import_module("megatron.training.argument_utils")
    words = case.launch["arguments"]
    environment = {
        "WORLD_SIZE": str(case.devices),
        "RANK": "0",
        "CUDA_DEVICE_MAX_CONNECTIONS": "8" if "--use-megatron-fsdp" in words else "1",
    }
    with (
        mock.patch.dict(os.environ, environment),
        mock.patch.object(sys, "argv", ["train", *megatron_model_arguments(case.model), *words]),
        mock.patch.object(arguments, "get_device_arch_version", return_value=9),
        mock.patch("torch.cuda.get_device_capability", return_value=(9, 0)),
    ):
        parsed = arguments.validate_args(arguments.parse_args())
        utilities.core_transformer_config_from_args(parsed)
    expect("data", parsed.data_parallel_size, case.parallelism["data"])
    virtual_stages = parsed.virtual_pipeline_model_parallel_size or 1
    expect("virtual_stages", virtual_stages, case.parallelism["virtual_stages"])


def import_or_stub(name: str) -> Any:
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError:
        return mock.MagicMock()


def check_torchtitan(case: Case) -> None:
    def titan(name: str) -> Any:
        return importlib.import_module(f"torchtitan{name}")

    # Linear-attention kernels need a GPU toolchain, and these models do not use them.
    titan(".models.common.attn_gym")._load_module = import_or_stub
    plan = json.loads(case.launch["config_json"])
    config = titan("_recipes.models.llama3").llama3_8b(plan["seq_len"])
    config.parallelism = titan(".config.parallelism").ParallelismConfig(**plan["parallelism"])
    with tempfile.TemporaryDirectory() as folder:
        titan(".distributed.parallelism_context").ParallelismContext.from_config(
            config.parallelism, mock.Mock(world_size=case.devices), dump_folder=folder
        )
    family = titan(".models.qwen3" if "experts" in case.model else ".models.llama3")
    config.model = family.build_model_config(
        case.flavor, seq_len=plan["seq_len"], parallelism=config.parallelism
    )
    config.training = dataclasses.replace(config.training, **plan["training"])
    full = titan(".distributed.activation_remat").FullActivationRematConfig()
    config.activation_remat = full if plan["full_recompute"] else None
    if config.parallelism.context_parallel_degree > 1:
        recipes = titan("_recipes.models.muse_glimmer")
        local = config.model.first_full_attention.inner_attention._owner
        shared = getattr(
            titan(".models.common.attention.cp_attention"), f"AllGatherKV{local.__name__}"
        )
        transform = recipes.ContextParallelTransform(inner_attention_map={local: shared})
        config = recipes.apply_transforms(config, [transform])
    config.__post_init__()


def check_deepspeed(case: Case) -> None:
    runtime = importlib.import_module("deepspeed.runtime.config")
    tensor_parallel = importlib.import_module("deepspeed.runtime.tensor_parallel.config")
    plan = json.loads(case.launch["config_json"])
    with mock.patch.object(runtime, "dist") as distributed:
        distributed.get_rank.return_value = 0
        distributed.get_world_size.return_value = case.parallelism["data"]
        config = runtime.DeepSpeedConfig(plan)
    expect("zero_stage", config.zero_optimization_stage, case.parallelism["zero_stage"])
    tensor = max(1, tensor_parallel.get_tensor_parallel_config(plan).autotp_size)
    expect("tensor", tensor, case.parallelism["tensor"])


CHECKS: dict[str, Callable[[Case], None]] = {
    "megatron": check_megatron,
    "torchtitan": check_torchtitan,
    "deepspeed": check_deepspeed,
}


def count_refusals(cli: str, trainer: str) -> int:
    cases = list(find_cases(cli, trainer))
    refused = 0
    for case in cases:
        package, version = case.launch["trainer_version"].split()
        if importlib.metadata.version(package) != version:
            sys.exit(f"the settings are for {package} {version}, which is not installed")
        try:
            with contextlib.redirect_stdout(io.StringIO()):
                CHECKS[trainer](case)
        except (AssertionError, RuntimeError, SystemExit, TypeError, ValueError) as error:
            refused += 1
            print(f"{trainer} refuses {case.flavor} with {case.launch}: {error!r}")
    print(f"{trainer}: {len(cases) - refused} of {len(cases)} settings accepted")
    return refused


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cli", help="the shardplan program")
    parser.add_argument("--trainer", choices=CHECKS, help="only this one")
    options = parser.parse_args()
    trainers = [options.trainer] if options.trainer else list(CHECKS)
    return 1 if sum(count_refusals(options.cli, trainer) for trainer in trainers) else 0


if __name__ == "__main__":
    sys.exit(main())
