"""One rank's share of a pipeline."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import torch
import torch.distributed as dist
from torch import nn

from shardplan import v1
from shardplan.torch.agreement import agreement, default_device, digest
from shardplan.torch.model.importer import ImportedModel
from shardplan.torch.model.program import Program, Ref, refuse_outer_autocast
from shardplan.torch.model.tracing import flatten_arguments
from shardplan.torch.pipeline.order import compute_order
from shardplan.torch.pipeline.planning import accept
from shardplan.torch.pipeline.split import UnsupportedPlanError
from shardplan.torch.pipeline.stage import Schedule, Sends, Stage
from shardplan.torch.pipeline.weights import Weights


class Pipeline:
    """Runs `plan` on the default process group, where rank i is the plan's device i.

    Every rank makes one, even a rank that the plan leaves idle. If any cannot, all raise. A rank
    takes only its own parts' weights: from `weights`, a state dict, if given, else from the module.
    `device` defaults to the current GPU under NCCL, and else to the CPU.
    """

    def __init__(
        self,
        model: ImportedModel,
        plan: v1.PartitionResponse,
        *,
        weights: Mapping[str, torch.Tensor] | None = None,
        device: torch.device | str | None = None,
    ) -> None:
        self._device = torch.empty(0, device=device or default_device()).device
        self._sends = Sends()
        self._stages: list[Stage] = []
        self._replica = 0
        self._schedule: tuple[int, Schedule] | None = None
        with agreement(self._device) as facts:
            facts["plan's fingerprint"] = plan.provenance.fingerprint
            facts["plan's digest"] = digest(plan)
            facts["graph's digest"] = digest(v1.Graph(tensors=model.graph.tensors))
            self._split, forwards = accept(model, plan)
            for device_number in (rank for ranks in self._split.replicas for rank in ranks):
                if not 0 <= device_number < dist.get_world_size():
                    raise UnsupportedPlanError(
                        f"the plan uses device {device_number}, "
                        f"but the job has {dist.get_world_size()} ranks"
                    )
            self._weights = Weights(self._split, weights or {}, self._device)
            for replica, ranks in enumerate(self._split.replicas):
                for index, forward in enumerate(forwards):
                    if ranks[index % len(ranks)] == dist.get_rank():
                        self._replica = replica
                        self._stages.append(
                            Stage(
                                self._split,
                                index,
                                forward,
                                ranks,
                                self._weights.tensors,
                                self._sends,
                                self._device,
                            )
                        )
        self._weights.connect()

    def named_parameters(self) -> list[tuple[str, nn.Parameter]]:
        """Those that this rank trains; there may be none. A tied weight has its first name."""
        return [
            (name, weight)
            for name, weight in self._weights.tensors.items()
            if isinstance(weight, nn.Parameter) and weight.requires_grad
        ]

    def parameter_groups(self) -> list[dict[str, Any]]:
        """For an optimizer's constructor, which takes them even if this rank trains nothing."""
        return [{"params": [parameter for _, parameter in self.named_parameters()]}]

    def state_dict(self) -> dict[str, torch.Tensor]:
        """This rank's share of the module's state dict, under the module's own keys."""
        program = self._split.program
        return {
            key: weight.detach()
            for name, weight in self._weights.tensors.items()
            for key in program.tied_names[name]
            if key in program.state_keys
        }

    def step(self, *args: Any, **kwargs: Any) -> torch.Tensor:
        """Runs one batch forward and backward, and returns its micro-batches' mean loss.

        Every rank passes the whole batch: the module's arguments, with the first dimension of each
        tensor `plan.training.micro_batches` times the example's. The loss's gradients are added to
        the parameters' `grad`, over all replicas and all copies of a tied weight.
        """
        training = self._split.training
        if training is None:
            raise ValueError("the plan is for inference: call forward()")
        batch = _micro_batches(self._split.program, args, kwargs, training.micro_batches)
        refuse_outer_autocast(self._device.type)
        self._weights.begin_step()
        with torch.enable_grad():
            outputs = self._run(batch)
        self._weights.add_up_gradients()
        loss = torch.zeros((), dtype=torch.float64, device=self._device)
        for (own_loss,) in outputs.values():
            loss += own_loss
        dist.all_reduce(loss)
        return loss / training.micro_batches

    def forward(self, *args: Any, **kwargs: Any) -> dict[int, list[torch.Tensor]]:
        """Runs an inference plan on any number of micro-batches, which are passed as to `step`.

        A rank with the last part gets the module's output tensors for its replica's micro-batches,
        by their index; the others get nothing.
        """
        if self._split.training is not None:
            raise ValueError("the plan is for training: call step()")
        refuse_outer_autocast(self._device.type)
        with torch.no_grad():
            return self._run(_micro_batches(self._split.program, args, kwargs, None))

    def close(self) -> None:
        """Frees the process groups that join replicas and tied weights."""
        self._weights.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _run(self, batch: list[dict[str, torch.Tensor]]) -> dict[int, list[torch.Tensor]]:
        split = self._split
        own = range(self._replica, len(batch), len(split.replicas))
        if not self._stages or not own:
            return {}
        if self._schedule is None or self._schedule[0] != len(own):
            order = compute_order(split.schedule, split.depth, len(split.parts), len(own))
            self._schedule = len(own), Schedule(self._stages, order, len(own))
        self._schedule[1].step(kwarg_mbs=[batch[index] for index in own], return_outputs=False)
        self._sends.complete()
        outputs, self._stages[-1].outputs = self._stages[-1].outputs, {}
        return {own[chunk]: tensors for chunk, tensors in outputs.items()}


def _micro_batches(
    program: Program, args: Sequence[Any], kwargs: Mapping[str, Any], count: int | None
) -> list[dict[str, torch.Tensor]]:
    """Cuts every tensor but scalars along its first dimension. `count` may follow from them."""
    leaves = flatten_arguments(args, kwargs)
    if strays := leaves.keys() ^ set(program.input_paths):
        raise ValueError(f"only one of the batch and the traced example has {min(strays)}")
    tensors: dict[str, torch.Tensor] = {}
    for example, path in zip(program.inputs, program.input_paths, strict=True):
        leaf = leaves[path]
        if isinstance(example, Ref) and isinstance(leaf, torch.Tensor):
            tensors[example.name] = leaf.detach()
        elif isinstance(leaf, torch.Tensor) or leaf != example:
            raise ValueError(f"{path} differs from the traced example's, and only tensors may")

    for name, tensor in tensors.items():
        info = program.tensors[name]
        shape = info.shape
        if shape:
            count = count or max(1, sum(tensor.shape[:1]) // max(1, shape[0]))
            shape = (count * shape[0], *shape[1:])
        if tensor.shape != shape or tensor.dtype != info.dtype:
            raise ValueError(
                f"{name} must be {info.dtype} of shape {shape}, for {count} micro-batches like "
                f"the example, but is {tensor.dtype} of shape {tuple(tensor.shape)}"
            )
    count = count or 1
    pieces = {
        name: tensor.tensor_split(count) if tensor.dim() else [tensor] * count
        for name, tensor in tensors.items()
    }
    return [{name: pieces[name][index] for name in pieces} for index in range(count)]
