"""Gives back to attention the fast kernels that tracing takes from it.

While they are traced, Hugging Face models spell out a causal mask and repeat their key and value
heads. That rules out flash attention, and every layer would save the mask and the copies.
"""

import dataclasses
import functools
from typing import Any

import torch

from shardplan import v1
from shardplan.torch.model.program import Operation, Program, Ref, Routine, needed_for
from shardplan.torch.model.tracing import has_values

ATTENTION = "aten.scaled_dot_product_attention"
# A mask is computed for real to learn what it is, unless that takes a larger tensor than this.
_LARGEST_MASK_BYTES = 1 << 28


def simplify_attention(program: Program) -> None:
    writers = {name: operation for operation in program.operations for name in operation.outputs}
    is_causal = functools.cache(functools.partial(_is_causal, program))
    for index, operation in enumerate(program.operations):
        mask = operation.arguments.get("attn_mask")
        if operation.op != ATTENTION or mask is None:
            continue
        query, key = (program.tensors[operation.arguments[name].name] for name in ("query", "key"))
        causal = is_causal(mask.name, query.shape[-2], key.shape[-2])
        if causal is None:
            continue
        arguments = {**operation.arguments, "attn_mask": None, "is_causal": causal}
        # On a GPU, only the 16-bit kernels share heads.
        if query.dtype.itemsize == 2:
            arguments.update(_shared_heads(program, writers, arguments))
        program.operations[index] = dataclasses.replace(operation, arguments=arguments)


def _is_causal(program: Program, mask: str, queries: int, keys: int) -> bool | None:
    """True for a constant causal mask, false for one that hides nothing, and else None."""
    if program.tensors[mask].dtype != torch.bool:
        return None
    operations = needed_for(program.operations, [mask], side_effects=False)
    names = {mask}.union(*(operation.inputs for operation in operations))
    for name in names:
        info = program.tensors[name]
        is_literal = name.startswith("lifted_tensor") and has_values(program.weights[name])
        if (info.kind != v1.Tensor.ACTIVATION and not is_literal) or (
            info.bytes > _LARGEST_MASK_BYTES
        ):
            return None
    if any(torch.Tag.nondeterministic_seeded in operation.target.tags for operation in operations):
        return None
    # A write through a view changes a tensor without being among the operations that it needs.
    storages = {program.tensors[name].storage for name in names}
    for operation in program.operations:
        if any(program.tensors[name].storage in storages for name in operation.mutated):
            return None

    values = {name: program.weights[name] for name in names if name in program.weights}
    Routine(operations, [mask])(values, torch.device("cpu"))
    if values[mask].all():
        return False
    if queries == keys and (values[mask] == torch.ones(keys, keys, dtype=torch.bool).tril_()).all():
        return True
    return None


def _shared_heads(
    program: Program, writers: dict[str, Operation], arguments: dict[str, Any]
) -> dict[str, Any]:
    key, value = (_unrepeated(program, writers, arguments[name].name) for name in ("key", "value"))
    if not key or not value or program.tensors[key].shape != program.tensors[value].shape:
        return {}
    return {"key": Ref(key), "value": Ref(value), "enable_gqa": True}


def _unrepeated(program: Program, writers: dict[str, Operation], name: str) -> str | None:
    """The `x` of `x[:, :, None].expand(b, h, n, s, d).reshape(b, h * n, s, d)`."""
    shapes = [program.tensors[name].shape]
    for op in ("aten.reshape", "aten.expand", "aten.unsqueeze"):
        if name not in writers or writers[name].op != op:
            return None
        name = writers[name].inputs[0]
        shapes.append(program.tensors[name].shape)
    if len(shapes[1]) != 5:
        return None
    b, h, n, s, d = shapes[1]
    repeats = shapes == [(b, h * n, s, d), (b, h, n, s, d), (b, h, 1, s, d), (b, h, s, d)]
    storage = program.tensors[name].storage
    overwritten = any(
        program.tensors[written].storage == storage
        for operation in writers.values()
        for written in operation.mutated
    )
    return name if repeats and not overwritten else None
