"""Times the importer on a Llama model on the meta device, with the process's peak memory.

.python/bin/python tests/python/benchmark_import.py [small] [8b] [405b]
"""

import resource
import sys
import time

import torch
from transformers import LlamaConfig, LlamaForCausalLM

from shardplan.torch import import_model

FIELDS = ("num_hidden_layers", "hidden_size", "intermediate_size", "num_attention_heads")
SIZES = {"small": (4, 512, 2048, 8), "8b": (32, 4096, 14336, 32), "405b": (126, 16384, 53248, 128)}


def main(names):
    print("| Model | Parameters | Nodes | Wall, s | CPU, s | Peak so far, MiB |")
    print("| --- | ---: | ---: | ---: | ---: | ---: |")
    for name in names:
        sizes = dict(zip(FIELDS, SIZES[name], strict=True))
        config = LlamaConfig(**sizes, num_key_value_heads=8, vocab_size=128256, use_cache=False)
        with torch.device("meta"):
            module = LlamaForCausalLM(config).bfloat16()
            ids = torch.empty(1, 4096, dtype=torch.int64)
        wall, cpu = time.perf_counter(), time.process_time()
        graph = import_model(module, kwargs={"input_ids": ids, "labels": ids}).graph
        wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10
        counts = f"{module.num_parameters():,} | {len(graph.nodes):,}"
        print(f"| {name} | {counts} | {wall:.1f} | {cpu:.1f} | {peak} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:] or SIZES)
