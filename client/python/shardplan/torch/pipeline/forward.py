"""One part's forward pass, which may keep only each layer's inputs."""

import dataclasses
import functools
import itertools
import re
from collections.abc import Callable

import torch
from torch.utils.checkpoint import checkpoint

from shardplan import v1
from shardplan.torch.model.program import Operation, Program, Routine
from shardplan.torch.pipeline.split import Part, UnsupportedPlanError

_Values = dict[str, torch.Tensor]
_LAYER = re.compile(r"(?:[^.]*\.)*?\d+(?=\.|$)")


class PartForward:
    """Turns a part's weights, inputs and received tensors into what it sends, in place."""

    def __init__(self, program: Program, part: Part) -> None:
        operations = list(map(_for_any_strides, part.operations))
        has_layers = any(_LAYER.match(operation.module) for operation in program.operations)

        def recomputed_layer(operation: Operation) -> str | None:
            if not part.recompute:
                return None
            layer = _LAYER.match(operation.module)
            return layer[0] if layer else None if has_layers else ""

        runs = [(key, list(run)) for key, run in itertools.groupby(operations, recomputed_layer)]
        self._segments: list[Callable[[_Values, torch.device], None]] = []
        needed_later = set(part.sent)
        overwritten: set[str] = set()
        for layer, run in reversed(runs):
            overwritten |= {program.tensors[name].storage for op in run for name in op.mutated}
            keep = frozenset(needed_later)
            self._segments.insert(
                0, Routine(run, keep) if layer is None else _Layer(program, run, keep, overwritten)
            )
            needed_later.update(name for operation in run for name in operation.inputs)

    @property
    def copied_bytes(self) -> int:
        """What a micro-batch keeps of inputs to recomputed layers that are then written to."""
        return sum(layer.copied_bytes for layer in self._segments if isinstance(layer, _Layer))

    def __call__(self, values: _Values, device: torch.device) -> None:
        for segment in self._segments:
            segment(values, device)


def _for_any_strides(operation: Operation) -> Operation:
    """Kernels on the real device, and messages, may lay a tensor out otherwise than tracing did."""
    if operation.target is not torch.ops.aten.view.default:
        return operation
    arguments = {"self": operation.arguments["self"], "shape": operation.arguments["size"]}
    return dataclasses.replace(
        operation, target=torch.ops.aten.reshape.default, arguments=arguments
    )


class _Layer:
    """Operations that the backward pass runs again.

    They then see copies of the inputs that have been written to since, so a batch norm's statistics
    are updated once.
    """

    def __init__(
        self,
        program: Program,
        operations: list[Operation],
        keep: frozenset[str],
        overwritten: set[str],
    ) -> None:
        written = {name for operation in operations for name in operation.outputs}
        self._inputs = {name for operation in operations for name in operation.inputs} - written
        self._outputs = sorted(written & keep)
        self._drops = self._inputs - keep
        self._routine = Routine(operations, self._outputs)
        storages = {name: program.tensors[name].storage for name in self._inputs}
        self._copied = [
            name
            for name, storage in storages.items()
            if storage in overwritten and program.tensors[name].kind != v1.Tensor.PARAMETER
        ]
        self.copied_bytes = sum(program.tensors[name].bytes for name in self._copied)
        for operation in operations:
            for name in operation.mutated:
                if list(storages.values()).count(program.tensors[name].storage) > 1:
                    raise UnsupportedPlanError(
                        f"{operation.name!r} writes to a tensor that enters its layer through two "
                        "views, so the layer cannot be recomputed; ask for recompute NONE"
                    )

    def __call__(self, values: _Values, device: torch.device) -> None:
        inputs = {name: values[name] for name in self._inputs}
        for name in self._drops:
            del values[name]
        kept = {**inputs, **{name: inputs[name].clone() for name in self._copied}}
        # The argument tells checkpoint whose random state to restore.
        run = functools.partial(self._run, [inputs], kept)
        outputs = checkpoint(run, torch.empty(0, device=device), use_reentrant=False)
        values.update(zip(self._outputs, outputs, strict=True))

    def _run(self, first: list[_Values], kept: _Values, marker: torch.Tensor) -> list[torch.Tensor]:
        if first:
            values = first.pop()
        else:
            values = {**kept, **{name: kept[name].clone() for name in self._copied}}
        self._routine(values, marker.device)
        return [values[name] for name in self._outputs]
