"""Runs a Program on fake tensors, to learn what each operator computes, aliases and saves."""

import dataclasses
import math
from collections.abc import Mapping

import torch
from torch._subclasses import FakeTensorMode
from torch.multiprocessing.reductions import StorageWeakRef
from torch.nn.attention import SDPBackend, sdpa_kernel

from shardplan import v1
from shardplan.torch.model.attention import ATTENTION
from shardplan.torch.model.flops import FlopCounter, attention_flops
from shardplan.torch.model.program import Operation, Program, TensorInfo, storage_of

_CPU = torch.device("cpu")
_Values = Mapping[str, torch.Tensor]


def replay(program: Program, *, as_on_gpu: bool) -> tuple[list[v1.Node], set[str]]:
    """Returns a node for each operation, and the kernels whose arithmetic is unknown.

    Corrects the strides, storage and `requires_grad` of the program's activations on the way.
    """
    nodes = []
    unknown = set()
    with FakeTensorMode(), torch.enable_grad():
        values = {
            name: torch.empty_strided(
                info.shape, info.strides, dtype=info.dtype, device=_CPU
            ).requires_grad_(info.kind == v1.Tensor.PARAMETER)
            for name, info in program.tensors.items()
            if info.kind != v1.Tensor.ACTIVATION
        }
        owners = {storage_of(tensor): name for name, tensor in values.items()}
        for operation in program.operations:
            saved: list[torch.Tensor] = []
            with (
                torch.autograd.graph.saved_tensors_hooks(saved.append, lambda packed: packed),
                FlopCounter() as counter,
            ):
                run = _run_as_on_gpu if as_on_gpu else _run
                results = run(operation, values, saved)
            for name, result in zip(operation.outputs, results, strict=True):
                values[name] = result
                storage = owners.setdefault(storage_of(result), name)
                program.tensors[name] = TensorInfo.of(result, v1.Tensor.ACTIVATION, storage)
            node = _describe(operation, values, saved)
            if operation.op == ATTENTION:
                node.flops = attention_flops(*(values[name] for name in operation.inputs[:3]))
                node.causal = operation.arguments.get("is_causal", False)
            else:
                node.flops = counter.flops
                unknown |= counter.unknown
            nodes.append(node)
    return nodes, unknown


def _describe(operation: Operation, values: _Values, saved: list[torch.Tensor]) -> v1.Node:
    names = {
        storage_of(values[name]): name for name in reversed([*operation.inputs, *operation.outputs])
    }
    kept: dict[str, None] = {}
    extra: dict[StorageWeakRef, int] = {}
    for tensor in saved:
        if name := names.get(storage_of(tensor)):
            kept[name] = None
        else:
            extra[storage_of(tensor)] = tensor.untyped_storage().nbytes()
    first = [storage_of(values[name]) for name in operation.inputs[:1]]
    return v1.Node(
        name=operation.name,
        op=operation.op,
        module=operation.module,
        inputs=operation.inputs,
        outputs=operation.outputs,
        view=bool(first) and all(storage_of(values[name]) in first for name in operation.outputs),
        saved=kept,
        saved_extra_bytes=sum(extra.values()),
    )


def _run(operation: Operation, values: _Values, saved: list[torch.Tensor]) -> list[torch.Tensor]:
    return operation.run(values, _CPU)


def _run_as_on_gpu(
    operation: Operation, values: _Values, saved: list[torch.Tensor]
) -> list[torch.Tensor]:
    """Stands in for the CUDA kernels that save other tensors than the CPU's do."""
    arguments = operation.arguments
    if operation.op == "aten.dropout" and arguments["train"] and 0 < arguments["p"] < 1:
        fused = dataclasses.replace(operation, target=torch.ops.aten.native_dropout.default)
        return fused.run(values, _CPU)[:1]

    fuses_attention = operation.op == ATTENTION and _has_fused_attention(operation, values)
    if operation.op == ATTENTION and not fuses_attention:
        with sdpa_kernel(SDPBackend.MATH):
            return operation.run(values, _CPU)
    if fuses_attention:
        arguments = {**arguments, "dropout_p": 0.0}
    results = dataclasses.replace(operation, arguments=arguments).run(values, _CPU)
    if not saved or not (fuses_attention or operation.op in ("aten.layer_norm", "aten.rms_norm")):
        return results

    saved[:] = [values[name] for name in operation.inputs]
    shape = results[0].shape
    if fuses_attention:
        saved += [results[0], torch.empty(shape[:-1], dtype=torch.float32)]  # Log-sum-exp.
        if saved[len(operation.inputs) - 1].dtype == torch.bool:
            mask = saved.pop(len(operation.inputs) - 1)
            saved.append(torch.empty(mask.shape, dtype=results[0].dtype))  # As a bias.
    else:
        rows = math.prod(shape[: -len(arguments["normalized_shape"])])
        statistics = 2 if operation.op == "aten.layer_norm" else 1
        saved.append(torch.empty(statistics, rows, dtype=torch.float32))
    return results


def _has_fused_attention(operation: Operation, values: _Values) -> bool:
    tensors = [values[name] for name in operation.inputs]
    query, key = tensors[:2]
    return (
        query.dim() == 4
        and all(tensor.stride(-1) == 1 for tensor in tensors)
        and (query.itemsize == 2 or (query.itemsize == 4 and query.shape[1] == key.shape[1]))
    )
