"""A traced forward pass: a flat list of operators on named tensors."""

import contextlib
import dataclasses
import functools
import math
import operator
from collections.abc import Collection, Iterator, Mapping, MutableMapping, Sequence
from typing import Any

import torch
from torch._ops import OpOverload
from torch.fx.node import map_aggregate
from torch.multiprocessing.reductions import StorageWeakRef

from shardplan import v1


@dataclasses.dataclass(frozen=True)
class Ref:
    """Stands for a tensor among an operation's arguments."""

    name: str


@dataclasses.dataclass
class TensorInfo:
    kind: v1.Tensor.Kind
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: torch.dtype
    requires_grad: bool
    storage: str
    """The first tensor that has its storage: itself, unless it is a view."""

    @classmethod
    def of(cls, tensor: torch.Tensor, kind: v1.Tensor.Kind, storage: str) -> "TensorInfo":
        shape = tuple(tensor.shape)
        return cls(kind, shape, tensor.stride(), tensor.dtype, tensor.requires_grad, storage)

    @property
    def bytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    @property
    def is_weight(self) -> bool:
        return self.kind in (v1.Tensor.PARAMETER, v1.Tensor.CONSTANT)

    @property
    def dim_order(self) -> list[int]:
        """Its dimensions as memory has them, major to minor."""
        return sorted(range(len(self.shape)), key=lambda dim: -(self.strides[dim] or math.inf))


@dataclasses.dataclass(frozen=True, eq=False)
class Operation:
    name: str
    target: OpOverload
    arguments: Mapping[str, Any]
    """By the names in the operator's schema; defaults are left out."""
    outputs: list[str]
    module: str
    grad_enabled: bool = True
    autocast: tuple[torch.dtype, bool] | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "target": str(self.target)}  # Operators cannot be pickled.

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, target=operator.attrgetter(state["target"])(torch.ops))

    @property
    def op(self) -> str:
        return str(self.target.overloadpacket)

    @functools.cached_property
    def inputs(self) -> list[str]:
        return _names(self.arguments)

    @functools.cached_property
    def mutated(self) -> list[str]:
        """The inputs that it writes to. Schemas do not mark a norm's running statistics."""
        return _names(
            [
                self.arguments.get(argument.name)
                for argument in self.target._schema.arguments
                if argument.is_write or argument.name in ("running_mean", "running_var")
            ]
        )

    def run(self, values: Mapping[str, torch.Tensor], device: torch.device) -> list[torch.Tensor]:
        def resolve(argument: Any) -> Any:
            if isinstance(argument, Ref):
                return values[argument.name]
            return device if isinstance(argument, torch.device) else argument

        # Positional, since OpOverload takes no keyword named `self`.
        args, kwargs = [], {}
        for argument in self.target._schema.arguments:
            value = map_aggregate(
                self.arguments.get(argument.name, argument.default_value), resolve
            )
            if not argument.kwarg_only:
                args.append(value)
            elif argument.name in self.arguments:
                kwargs[argument.name] = value
        if self.grad_enabled and not self.autocast:
            result = self.target(*args, **kwargs)
        else:
            with self._modes(device):
                result = self.target(*args, **kwargs)
        results = result if isinstance(result, list | tuple) else [result]
        return [tensor for tensor in results if isinstance(tensor, torch.Tensor)]

    @contextlib.contextmanager
    def _modes(self, device: torch.device) -> Iterator[None]:
        dtype, enabled = self.autocast or (None, False)
        with (
            torch.set_grad_enabled(self.grad_enabled and torch.is_grad_enabled()),
            torch.autocast(device.type, dtype, enabled),
        ):
            yield


@dataclasses.dataclass
class Program:
    operations: list[Operation]
    tensors: dict[str, TensorInfo]
    weights: dict[str, torch.Tensor]
    """The module's own parameters and constants, which may be on the meta device."""
    tied_names: dict[str, list[str]]
    """Every name that the module has for each weight."""
    state_keys: set[str]
    """The names that the module's state dict has."""
    inputs: list[Any]
    """The leaves of the example's arguments, with a `Ref` for each tensor."""
    input_paths: list[str]
    """Where each of those is among the arguments."""
    outputs: list[str]
    custom_gradients: list[str]
    """The autograd Functions that were traced through, which loses their backward passes."""


class Routine:
    """Runs some operations, and drops each tensor that is not to be kept after its last use."""

    def __init__(self, operations: Sequence[Operation], keep: Collection[str]) -> None:
        self._operations = operations
        last_uses = {
            name: index
            for index, operation in enumerate(operations)
            for name in (*operation.inputs, *operation.outputs)
        }
        self._drops: list[list[str]] = [[] for _ in operations]
        for name, index in last_uses.items():
            if name not in keep:
                self._drops[index].append(name)

    def __call__(self, values: MutableMapping[str, torch.Tensor], device: torch.device) -> None:
        for operation, drops in zip(self._operations, self._drops, strict=True):
            values.update(zip(operation.outputs, operation.run(values, device), strict=True))
            for name in drops:
                del values[name]


def needed_for(
    operations: Sequence[Operation], names: Collection[str], *, side_effects: bool
) -> list[Operation]:
    """The operations that `names` depend on; with `side_effects`, also any that write in place."""
    live = set(names)
    needed = []
    for operation in reversed(operations):
        has_effect = bool(operation.mutated or not operation.outputs)
        if (side_effects and has_effect) or not live.isdisjoint(operation.outputs):
            live.update(operation.inputs)
            needed.append(operation)
    return needed[::-1]


def refuse_outer_autocast(device_type: str) -> None:
    """It would change dtypes that the program, and so its messages, have fixed."""
    if torch.is_autocast_enabled(device_type):
        raise ValueError("autocast must be inside the module's forward, where it is traced")


def storage_of(tensor: torch.Tensor) -> StorageWeakRef:
    """A key that is equal for all views of one storage."""
    return StorageWeakRef(tensor.untyped_storage())


def _names(arguments: Any) -> list[str]:
    leaves: list[Any] = []
    map_aggregate(arguments, leaves.append)
    return [leaf.name for leaf in leaves if isinstance(leaf, Ref)]
