"""What a device holds under PyTorch's runtime, beyond the peak that its plan states."""

import itertools
import math

from torch.distributed.pipelining.schedules import (
    BACKWARD_INPUT,
    BACKWARD_WEIGHT,
    FORWARD,
    RECV_B,
    RECV_F,
    _Action,
    _add_send_recv,
)

from shardplan import v1
from shardplan.torch.model.program import Operation, TensorInfo
from shardplan.torch.pipeline.forward import PartForward
from shardplan.torch.pipeline.order import compute_order
from shardplan.torch.pipeline.split import Part, Split


def extra_bytes(split: Split, forwards: list[PartForward]) -> list[int]:
    """For each device of a replica, in order."""
    if split.training is None:
        counts = {2 * len(split.parts)}  # Enough to reach the steady state.
    else:
        share = split.training.micro_batches / len(split.replicas)
        counts = {math.floor(share), math.ceil(share)} - {0}
    copied = [forward.copied_bytes for forward in forwards]
    extra = [0] * split.depth
    for count in counts:
        order = compute_order(split.schedule, split.depth, len(split.parts), count)
        lowered = _add_send_recv(order, lambda part: part % split.depth, len(split.parts))
        for rank, actions in lowered.items():
            extra[rank] = max(extra[rank], _peak(split, rank, actions, copied))
    return [
        peak + _uncounted_gradient_bytes(split, split.parts[rank :: split.depth])
        for rank, peak in enumerate(extra)
    ]


def _peak(split: Split, rank: int, actions: list[_Action], copied: list[int]) -> int:
    """Of messages received ahead of their pass, copies to recompute from, and deferred work."""
    tensors = split.program.tensors
    own = {index: split.parts[index] for index in range(rank, len(split.parts), split.depth)}
    passing = {
        index: _passing_bytes(split, part) + _reordering_bytes(split, part)
        for index, part in own.items()
    }
    deferred = {index: _deferred_bytes(split, part) for index, part in own.items()}
    waiting: dict[tuple[object, int, int | None], int] = {}
    peak = 0
    for action in actions:
        kind, index = action.computation_type, action.stage_index
        place = (index, action.microbatch_index)
        if kind == RECV_F:
            waiting[RECV_F, *place] = sum(tensors[name].bytes for name in own[index].received)
        elif kind == RECV_B:
            waiting[RECV_B, *place] = _gradient_bytes(split, own[index].sent)
        elif kind == BACKWARD_WEIGHT:
            del waiting[kind, *place]
        elif action.is_compute_op:
            waiting.pop((RECV_F if kind == FORWARD else RECV_B, *place), None)
            if kind == BACKWARD_INPUT:
                waiting[BACKWARD_WEIGHT, *place] = deferred[index]
            peak = max(peak, sum(waiting.values()) + passing[index] + copied[index])
            if kind == FORWARD:
                waiting[FORWARD, *place] = copied[index]
            else:
                del waiting[FORWARD, *place]
    return peak


def _passing_bytes(split: Split, part: Part) -> int:
    """What one pass holds: tensors on their way to later parts, and copies made to be sent."""
    tensors = split.program.tensors
    passed_on = set(part.received) & set(part.sent)
    total = sum(tensors[name].bytes for name in passed_on - part.reads)
    total += _gradient_bytes(split, [name for name in passed_on if name in part.reads])
    total += sum(tensors[name].bytes for name in part.sent if not _is_dense(tensors[name]))
    if split.defers_weight_gradients(part):
        # The backward pass frees nothing as it goes, so its largest kernel comes on top.
        total += max(
            (_gradient_bytes(split, op.inputs + op.outputs) for op in part.operations), default=0
        )
    return total


def _reordering_bytes(split: Split, part: Part) -> int:
    """Operations run in the module's order, which may keep more tensors alive than the plan's."""
    planned = sorted(part.operations, key=lambda operation: split.planned_order[operation.name])
    return max(0, _live_bytes(split, part, part.operations) - _live_bytes(split, part, planned))


def _live_bytes(split: Split, part: Part, operations: list[Operation]) -> int:
    """The most, at any step, of the storages that have been written and are yet to be read."""
    tensors = split.program.tensors
    ends = {
        tensors[name].storage: step + 1
        for step, operation in enumerate(operations)
        for name in (*operation.inputs, *operation.outputs)
    }
    ends.update({tensors[name].storage: len(operations) for name in part.sent})
    changes = [0] * (len(operations) + 1)
    for step, operation in enumerate(operations):
        for name in ends.keys() & operation.outputs:
            changes[step] += tensors[name].bytes
            changes[ends[name]] -= tensors[name].bytes
    return max(itertools.accumulate(changes))


def _deferred_bytes(split: Split, part: Part) -> int:
    """The gradients kept for the weights: wherever a weight's path joins the activations'.

    Plans count those of the operations that read a weight itself.
    """
    if not split.defers_weight_gradients(part):
        return 0
    tensors = split.program.tensors
    on_path = {name for name in part.received if split.has_gradient(name)}
    kept = set(part.sent)
    for operation in part.operations:
        inputs = {name for name in operation.inputs if split.has_gradient(name)}
        if inputs & on_path:
            on_path.update(operation.outputs)
            joining = (tensors[tensors[name].storage] for name in inputs - on_path)
            if {info.kind for info in joining} == {v1.Tensor.ACTIVATION}:
                kept.update(operation.outputs)
    return _gradient_bytes(split, list(kept))


def _uncounted_gradient_bytes(split: Split, parts: list[Part]) -> int:
    """Autograd's gradients are as wide as their weights, whatever the request said."""
    if split.training is None:
        return 0
    optimizer = split.training.optimizer
    counted = optimizer.gradient_bytes if optimizer.HasField("gradient_bytes") else 4
    weights = (split.program.tensors[name] for name in set().union(*(p.reads for p in parts)))
    return sum(
        max(0, math.ceil(weight.bytes - counted * math.prod(weight.shape)))
        for weight in weights
        if weight.kind == v1.Tensor.PARAMETER
    )


def _gradient_bytes(split: Split, names: list[str]) -> int:
    return sum(split.program.tensors[name].bytes for name in names if split.has_gradient(name))


def _is_dense(info: TensorInfo) -> bool:
    stride = 1
    for dim in reversed(info.dim_order):
        if info.shape[dim] > 1 and info.strides[dim] != stride:
            return False
        stride *= info.shape[dim]
    return True
