"""A program cut as a plan says, once the plan is known to be one that can run."""

import dataclasses
import functools

from shardplan import v1
from shardplan.torch.model.importer import ImportedModel
from shardplan.torch.model.program import Operation, Program


class UnsupportedPlanError(ValueError):
    """The plan cannot run, or would not fit, as a PyTorch pipeline of this model."""


@dataclasses.dataclass
class Part:
    operations: list[Operation]
    """In the program's order."""
    recompute: bool
    received: list[str] = dataclasses.field(default_factory=list)
    """From the part before, including what only later parts read."""
    sent: list[str] = dataclasses.field(default_factory=list)
    """To the next part; from the last, the program's outputs."""

    @functools.cached_property
    def reads(self) -> set[str]:
        return {name for operation in self.operations for name in operation.inputs}


@dataclasses.dataclass
class Split:
    program: Program
    parts: list[Part]
    replicas: list[tuple[int, ...]]
    """Each replica's devices. Part i is on the i-th, and then the parts go round again."""
    training: v1.Training | None
    planned_order: dict[str, int]
    """Each node's place in the order for which the plan states memory."""

    @property
    def depth(self) -> int:
        return len(self.replicas[0])

    @property
    def schedule(self) -> v1.Schedule:
        return v1.GPIPE if self.training is None else self.training.schedule

    def has_gradient(self, name: str) -> bool:
        return self.training is not None and self.program.tensors[name].requires_grad

    def defers_weight_gradients(self, part: Part) -> bool:
        """Not where that would run the forward pass again, or no earlier part waits."""
        return (
            self.schedule == v1.ZERO_BUBBLE
            and not part.recompute
            and any(map(self.has_gradient, part.received))
        )


def split_program(model: ImportedModel, plan: v1.PartitionResponse) -> Split:
    program = model.program
    training = plan.training if plan.HasField("training") else None
    part_of = _part_of_nodes(model, plan)
    replicas = _replicas(plan)
    recomputes = [training is not None and part.recompute == v1.FULL for part in plan.parts]
    if len(replicas[0]) == 1:  # Parts that follow each other on one device are one.
        part_of, recomputes = dict.fromkeys(part_of, 0), [any(recomputes)]
    parts = [Part([], recompute) for recompute in recomputes]
    split = Split(program, parts, replicas, training, {name: i for i, name in enumerate(part_of)})
    if training is not None:
        check_trainable(program)
        if training.micro_batches < 1:
            raise UnsupportedPlanError("training.micro_batches must be at least 1")
        if len(split.parts) > split.depth and training.schedule not in (
            v1.INTERLEAVED,
            v1.ZERO_BUBBLE,
        ):
            raise UnsupportedPlanError(
                "several parts on a device need the schedule INTERLEAVED or ZERO_BUBBLE"
            )

    written: dict[str, int] = {}
    last_read: dict[str, int] = {}
    for operation in program.operations:
        index = part_of[operation.name]
        split.parts[index].operations.append(operation)
        written.update(dict.fromkeys(operation.outputs, index))
        for name in operation.inputs:
            if written.get(name, 0) > index:
                raise UnsupportedPlanError(f"part {index} reads {name!r} from a later part")
            last_read[name] = max(last_read.get(name, 0), index)
    last_read.update(dict.fromkeys(program.outputs, len(split.parts) - 1))
    for name, first in written.items():
        for index in range(first, last_read.get(name, first)):
            split.parts[index].sent.append(name)
            split.parts[index + 1].received.append(name)
    split.parts[-1].sent = program.outputs
    split.parts[-1].reads.update(program.outputs)
    return split


def check_trainable(program: Program) -> None:
    loss, *others = (program.tensors[name] for name in program.outputs)
    if others or loss.shape or not loss.requires_grad:
        raise UnsupportedPlanError(
            "to be trained, the model must return a scalar loss that depends on its parameters, "
            'or a mapping with one as "loss"; a Hugging Face model does so if it is given labels'
        )
    if program.custom_gradients:
        raise UnsupportedPlanError(
            "torch.export drops the backward pass of the autograd Function "
            f"{program.custom_gradients[0]}; make it a torch.library.custom_op"
        )


def _part_of_nodes(model: ImportedModel, plan: v1.PartitionResponse) -> dict[str, int]:
    part_of = {name: index for index, part in enumerate(plan.parts) for name in part.nodes}
    if strays := part_of.keys() ^ {operation.name for operation in model.program.operations}:
        raise UnsupportedPlanError(
            f"the plan is not for this model's graph: only one of them has the node {min(strays)!r}"
        )
    if len(part_of) != sum(len(part.nodes) for part in plan.parts):
        raise UnsupportedPlanError("the plan lists a node twice")
    tensors = model.program.tensors
    for edge in plan.edges:
        if edge.bytes != sum(tensors[name].bytes for name in edge.tensors if name in tensors):
            raise UnsupportedPlanError("the plan is for this model at other shapes or dtypes")
    part_of_labels: dict[str, int] = {}
    for node in model.graph.nodes:
        index = part_of[node.name]
        if node.colocation and part_of_labels.setdefault(node.colocation, index) != index:
            raise UnsupportedPlanError(f"the plan parts the nodes colocated with {node.name!r}")
    return part_of


def _replicas(plan: v1.PartitionResponse) -> list[tuple[int, ...]]:
    devices = [tuple(part.devices) for part in plan.parts]
    if not all(devices):
        raise UnsupportedPlanError("the plan has a part with no device, so it is no pipeline")
    if len(set(map(len, devices))) > 1:
        raise UnsupportedPlanError(
            "the parts have unlike numbers of replicas; ask for WHOLE_PIPELINE replication"
        )
    first_round = list(dict.fromkeys(devices))
    used = [device for part in first_round for device in part]
    if devices != first_round * (len(devices) // len(first_round)) or len(set(used)) != len(used):
        raise UnsupportedPlanError(
            "devices that hold several parts must take the parts in turn; "
            "plan_pipeline() asks for such a plan"
        )
    return list(zip(*first_round, strict=True))
