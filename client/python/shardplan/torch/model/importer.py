"""Describes a PyTorch module to the planner."""

import dataclasses
import warnings
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import torch
from torch import nn

from shardplan import v1
from shardplan.torch.dtypes import dtype_name
from shardplan.torch.model.attention import simplify_attention
from shardplan.torch.model.mutations import colocation_labels
from shardplan.torch.model.profiling import profile_operations
from shardplan.torch.model.program import Program, needed_for, refuse_outer_autocast
from shardplan.torch.model.replay import replay
from shardplan.torch.model.tracing import trace


class UnknownCostWarning(UserWarning):
    """The model runs kernels whose arithmetic has no formula."""


@dataclasses.dataclass
class ImportedModel:
    graph: v1.Graph
    unknown_operators: list[str]
    """Kernels that count as no arithmetic, for want of a formula."""
    program: Program = dataclasses.field(repr=False)

    def profile(self, kind: str, device: torch.device | str, *, repeats: int = 5) -> None:
        """Times every node on `device`, as its profile for the inventory's devices of `kind`.

        Only one node's tensors exist at a time, so the model need not fit.
        """
        profiles = profile_operations(self.program, torch.device(device), repeats)
        nodes = {node.name: node for node in self.graph.nodes}
        for operation, profile in zip(self.program.operations, profiles, strict=True):
            nodes[operation.name].profiles[kind].CopyFrom(profile)


def import_model(
    module: nn.Module,
    args: Sequence[Any] = (),
    kwargs: Mapping[str, Any] | None = None,
    *,
    device_type: Literal["cuda", "cpu"] | None = None,
) -> ImportedModel:
    """Traces `module(*args, **kwargs)`, in its current mode, as the graph of one micro-batch.

    Only shapes and dtypes are read, so the module and its arguments may be on the meta device. If
    the module returns a mapping with a "loss", that is the graph's only output.

    `device_type` is where the graph will run, which decides what its kernels save. The default is
    "cpu", which saves more, for a module on the CPU, and "cuda" for any other.
    """
    if isinstance(args, torch.Tensor | Mapping):
        raise TypeError("args is a tuple of arguments, as in (x,); keywords go in kwargs")
    if device_type not in ("cuda", "cpu", None):
        raise ValueError(f"device_type is 'cuda' or 'cpu', not {device_type!r}")
    if device_type is None:
        device_type = "cpu" if all(weight.is_cpu for weight in module.parameters()) else "cuda"

    refuse_outer_autocast("cpu")
    program = trace(module, args, kwargs or {})
    simplify_attention(program)
    program.operations = needed_for(program.operations, program.outputs, side_effects=True)
    used = set(program.outputs).union(*(op.inputs + op.outputs for op in program.operations))
    nodes, unknown = replay(program, as_on_gpu=device_type == "cuda")
    labels = colocation_labels(program)
    for node in nodes:
        node.colocation = labels.get(node.name, "")
    graph = v1.Graph(
        name=type(module).__name__,
        tensors=[
            v1.Tensor(name=name, kind=info.kind, shape=info.shape, dtype=dtype_name(info.dtype))
            for name, info in program.tensors.items()
            if name in used
        ],
        nodes=nodes,
        outputs=program.outputs,
    )
    if unknown:
        warnings.warn(
            f"no formula gives the arithmetic of {', '.join(sorted(unknown))}, so plans count only "
            "its memory traffic. Call profile() on the result, or register a formula with "
            "torch.utils.flop_counter.register_flop_formula.",
            UnknownCostWarning,
            stacklevel=2,
        )
    return ImportedModel(graph, sorted(unknown), program)
