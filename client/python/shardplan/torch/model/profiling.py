"""Times a Program's operators on a real device, one at a time."""

import statistics
import time
from collections.abc import Callable
from typing import Any

import torch
from torch.fx.node import map_aggregate

from shardplan import v1
from shardplan.torch.model.program import Operation, Program, Ref, TensorInfo

_HEAD_START_CYCLES = 4_000_000  # About 2 ms.


def profile_operations(program: Program, device: torch.device, repeats: int) -> list[v1.Profile]:
    """Operations with one operator and like arguments share a measurement."""

    def signature(argument: Any) -> Any:
        if not isinstance(argument, Ref):
            return argument
        info = program.tensors[argument.name]
        return info.shape, info.strides, info.dtype, info.requires_grad

    measured: dict[str, v1.Profile] = {}
    profiles = []
    gpus = [] if device.type == "cpu" else [device]
    with torch.random.fork_rng(gpus), torch.enable_grad():
        for operation in program.operations:
            arguments = map_aggregate(operation.arguments, signature)
            key = repr((operation.target, arguments, operation.grad_enabled, operation.autocast))
            if key not in measured:
                runs = [_run_once(program, operation, device) for _ in range(repeats + 1)][1:]
                measured[key] = v1.Profile(
                    forward_seconds=statistics.median(forward for forward, _ in runs),
                    backward_seconds=statistics.median(backward for _, backward in runs),
                )
            profiles.append(measured[key])
    return profiles


def _run_once(program: Program, operation: Operation, device: torch.device) -> tuple[float, float]:
    divisor = operation.arguments.get("other")
    leaves = {
        name: _sample(program.tensors[name], device, integer=int(divisor == Ref(name)))
        for name in operation.inputs
    }
    # A leaf may not be written to.
    values = {**leaves, **{name: leaves[name].clone() for name in operation.mutated}}
    results: list[torch.Tensor] = []
    forward = _seconds(lambda: results.extend(operation.run(values, device)), device)

    inputs = [leaf for leaf in leaves.values() if leaf.requires_grad]
    outputs = [result for result in results if result.requires_grad]
    if not inputs or not outputs or (operation.target.is_view and outputs[0]._is_view()):
        return forward, 0
    gradients = [torch.ones_like(output) for output in outputs]
    backward = _seconds(
        lambda: torch.autograd.grad(outputs, inputs, gradients, allow_unused=True), device
    )
    return forward, backward


def _sample(info: TensorInfo, device: torch.device, integer: int) -> torch.Tensor:
    """Integers are 0, a valid index into anything, unless they may be a divisor."""
    tensor = torch.empty_permuted(info.shape, info.dim_order, dtype=info.dtype, device=device)
    if info.dtype.is_floating_point and info.dtype.itemsize > 1:
        return tensor.uniform_(0.1, 0.9).requires_grad_(info.requires_grad)
    return tensor.fill_(True if info.dtype == torch.bool else integer)


def _seconds(work: Callable[[], object], device: torch.device) -> float:
    if device.type != "cuda":
        torch.get_device_module(device).synchronize(device)
        start = time.perf_counter()
        work()
        torch.get_device_module(device).synchronize(device)
        return time.perf_counter() - start
    # In a real step the host runs ahead of the GPU. Here the GPU is kept busy while the host issues
    # the work, so that the time is the kernels' alone.
    before, after = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    with torch.cuda.device(device):
        torch.cuda._sleep(_HEAD_START_CYCLES)
        before.record()
        work()
        after.record()
    after.synchronize()
    return float(before.elapsed_time(after)) / 1000
