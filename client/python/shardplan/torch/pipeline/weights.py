"""One rank's weights, kept equal to the copies that other ranks hold."""

from collections import defaultdict
from collections.abc import Mapping

import torch
import torch.distributed as dist
from torch import nn

from shardplan import v1
from shardplan.torch.model.program import Program
from shardplan.torch.model.tracing import has_values
from shardplan.torch.pipeline.split import Split


class Weights:
    def __init__(
        self, split: Split, source: Mapping[str, torch.Tensor], device: torch.device
    ) -> None:
        """Sends nothing; `connect` does."""
        holders: dict[str, set[int]] = {name: set() for name in split.program.weights}
        for index, part in enumerate(split.parts):
            for name in part.reads & holders.keys():
                holders[name].update(ranks[index % split.depth] for ranks in split.replicas)
        self.tensors = {
            name: _load(split.program, name, source, device)
            for name, ranks in holders.items()
            if dist.get_rank() in ranks
        }
        self._names_by_holders: dict[tuple[int, ...], list[str]] = defaultdict(list)
        for name, ranks in holders.items():
            if len(ranks) > 1:
                self._names_by_holders[tuple(sorted(ranks))].append(name)
        self._shared: list[tuple[dist.ProcessGroup, list[torch.Tensor]]] = []

    def connect(self) -> None:
        """Every copy of a weight takes the value of its lowest rank's."""
        for ranks, names in self._names_by_holders.items():
            group = dist.new_group(ranks)
            if isinstance(group, dist.ProcessGroup):  # Else this rank is no member.
                weights = [self.tensors[name] for name in names]
                for weight in weights:
                    dist.broadcast(weight.detach(), ranks[0], group)
                self._shared.append((group, [weight for weight in weights if weight.requires_grad]))

    def begin_step(self) -> None:
        """Gradients left from earlier steps are sums already: one copy brings them to the next."""
        for group, parameters in self._shared:
            for parameter in parameters:
                if group.rank() > 0 and parameter.grad is not None:
                    parameter.grad.zero_()

    def add_up_gradients(self) -> None:
        for group, parameters in self._shared:
            pending = []
            for parameter in parameters:
                if parameter.grad is None:
                    parameter.grad = torch.zeros_like(parameter)
                pending.append(dist.all_reduce(parameter.grad, group=group, async_op=True))
            for work in filter(None, pending):
                work.wait()

    def close(self) -> None:
        while self._shared:
            dist.destroy_process_group(self._shared.pop()[0])


def _load(
    program: Program, name: str, source: Mapping[str, torch.Tensor], device: torch.device
) -> torch.Tensor:
    info = program.tensors[name]
    own = program.weights[name]
    value = next((source[key] for key in program.tied_names[name] if key in source), own)
    if not has_values(value):
        raise ValueError(f"{name!r} has no values: the module has none, and `weights` lacks it")
    if value is own and source and name in program.state_keys:
        raise ValueError(f"`weights` lacks {name!r}")
    if value.shape != info.shape:
        raise ValueError(f"weights[{name!r}] has the shape {tuple(value.shape)}, not {info.shape}")
    if value is own and own.device == device:
        return own
    copy = torch.empty_permuted(info.shape, info.dim_order, dtype=info.dtype, device=device)
    copy.copy_(value.detach())
    return nn.Parameter(copy) if info.kind == v1.Tensor.PARAMETER else copy
