"""A part as a stage of torch.distributed.pipelining, holding no more than plans count.

PyTorch's PipelineStage keeps what it sends until the backward pass, and has receive buffers for
every micro-batch of a step (as of 2.14). This one makes a buffer when its receive is posted, and
lets go of a tensor once it is sent.
"""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.pipelining._backward import stage_backward_input, stage_backward_weight
from torch.distributed.pipelining.schedules import _batch_p2p, _PipelineScheduleRuntime

from shardplan.torch.dtypes import as_bytes
from shardplan.torch.pipeline.forward import PartForward
from shardplan.torch.pipeline.split import Split

_Values = dict[str, torch.Tensor]


class Sends:
    """A rank's sends, which its stages complete before they compute again.

    That cannot deadlock: the runtime places each send and its receive at one point of an order that
    all ranks share.
    """

    def __init__(self) -> None:
        self._pending: list[tuple[list[dist.P2POp], list[dist.Work]]] = []

    def start(self, operations: list[dist.P2POp]) -> None:
        self._pending.append((operations, _batch_p2p(operations)))

    def complete(self) -> None:
        while self._pending:
            for work in self._pending.pop()[1]:
                work.wait()


@dataclasses.dataclass
class _Gradients:
    """Carries gradients into or out of one micro-batch's autograd graph."""

    tensors: Sequence[torch.Tensor] = ()
    read_again: bool = False


class _Enter(torch.autograd.Function):
    """Starts the graph. Leaves would live as long as it does, and could not be written to."""

    @staticmethod
    def forward(
        ctx: Any, anchor: torch.Tensor, box: _Gradients, tensors: list[torch.Tensor]
    ) -> Any:
        ctx.box = box
        return tuple(tensors)

    @staticmethod
    def backward(ctx: Any, *gradients: torch.Tensor) -> Any:
        ctx.box.tensors = gradients
        return None, None, None


class _Leave(torch.autograd.Function):
    """Ends the graph in a scalar, so that the backward pass needs none of the sent tensors."""

    @staticmethod
    def forward(ctx: Any, anchor: torch.Tensor, box: _Gradients, *tensors: torch.Tensor) -> Any:
        ctx.box = box
        return torch.zeros_like(anchor)

    @staticmethod
    def backward(ctx: Any, *unused: torch.Tensor) -> Any:
        gradients = ctx.box.tensors
        if not ctx.box.read_again:
            ctx.box.tensors = ()
        return None, None, *gradients


@dataclasses.dataclass
class _InFlight:
    anchor: torch.Tensor
    received_gradients: _Gradients = dataclasses.field(default_factory=_Gradients)
    sent_gradients: _Gradients = dataclasses.field(default_factory=_Gradients)


class Stage:
    """Has what the runtime uses of a PipelineStage, under the same names."""

    def __init__(
        self,
        split: Split,
        index: int,
        forward: PartForward,
        ranks: Sequence[int],
        weights: Mapping[str, torch.Tensor],
        sends: Sends,
        device: torch.device,
    ) -> None:
        self.stage_index = index
        self.num_stages = len(split.parts)
        self.is_first = index == 0
        self.is_last = index == self.num_stages - 1
        self.group_size = len(ranks)
        self.group_rank = index % len(ranks)
        self.submod = nn.Module()
        self.outputs: dict[int, list[torch.Tensor]] = {}
        """Of the last stage, by micro-batch."""

        self._split = split
        self._part = part = split.parts[index]
        self._forward = forward
        self._previous_rank = ranks[(index - 1) % len(ranks)]
        self._next_rank = ranks[(index + 1) % len(ranks)]
        self._weights = {name: weights[name] for name in weights if name in part.reads}
        self._sends = sends
        self._device = device
        self._received_with_gradient = list(filter(split.has_gradient, part.received))
        self._sent_with_gradient = list(filter(split.has_gradient, part.sent))
        self._defers = split.defers_weight_gradients(part)

        self._arrived: dict[int, _Values] = {}
        self._arrived_gradients: dict[int, _Values] = {}
        self._leaving: _Values = {}
        self._in_flight: dict[int, tuple[torch.Tensor, _InFlight]] = {}
        self._deferred: dict[int, tuple[torch.Tensor, list[dict[str, Any]]]] = {}

    def forward_one_chunk(self, chunk: int, args: Any, inputs: _Values, **options: Any) -> None:
        self._sends.complete()
        values = self._arrived.pop(chunk, {})
        state = _InFlight(torch.zeros((), device=self._device, requires_grad=True))
        if names := self._received_with_gradient:
            entered = _Enter.apply(
                state.anchor, state.received_gradients, [values[name] for name in names]
            )
            values.update(zip(names, entered, strict=True))
            del entered
        values.update(self._weights)
        values.update(
            {name: inputs[name].to(self._device) for name in inputs if name in self._part.reads}
        )
        self._forward(values, self._device)

        if self._split.training is not None:
            ends = (values[name] for name in self._sent_with_gradient)
            self._in_flight[chunk] = _Leave.apply(state.anchor, state.sent_gradients, *ends), state
        if self.is_last:
            self.outputs[chunk] = [values[name].detach() for name in self._part.sent]
        else:
            self._leaving = {name: values[name].detach() for name in self._part.sent}

    def backward_one_chunk(self, chunk: int, **options: Any) -> None:
        if (training := self._split.training) is None:
            return
        self._sends.complete()
        end, state = self._in_flight.pop(chunk)
        if self.is_last:
            share = 1 / training.micro_batches
            state.sent_gradients.tensors = [torch.full_like(self.outputs[chunk][0], share)]
        else:
            state.sent_gradients.tensors = list(self._arrived_gradients.pop(chunk).values())

        if self._defers:
            state.sent_gradients.read_again = True
            # It detaches its argument, while `end` keeps the graph for the weights.
            _, groups = stage_backward_input(
                [end.clone()], None, [state.anchor], iter(self._parameters())
            )
            self._deferred[chunk] = end, [group for group in groups if group.get("grads")]
        else:
            end.backward()

        names = self._received_with_gradient
        gradients = state.received_gradients.tensors or [self._empty(n).zero_() for n in names]
        state.received_gradients.tensors = ()
        self._leaving = dict(zip(names, gradients, strict=True))

    def backward_weight_one_chunk(self, chunk: int, **options: Any) -> None:
        if not self._defers:
            return
        self._sends.complete()
        _end, groups = self._deferred.pop(chunk)
        parameters = self._parameters()
        for parameter in parameters:
            # Else it would adopt a tensor that may be another weight's gradient too.
            if parameter.grad is None:
                parameter.grad = torch.zeros_like(parameter)
        stage_backward_weight(iter(parameters), groups, retain_graph=True)

    def get_fwd_recv_ops(self, chunk: int) -> list[dist.P2POp]:
        self._arrived[chunk] = {name: self._empty(name) for name in self._part.received}
        return self._messages(dist.irecv, self._arrived[chunk], self._previous_rank)

    def get_bwd_recv_ops(self, chunk: int) -> list[dist.P2POp]:
        if self._split.training is None:
            return []
        self._arrived_gradients[chunk] = {n: self._empty(n) for n in self._sent_with_gradient}
        return self._messages(dist.irecv, self._arrived_gradients[chunk], self._next_rank)

    # Sends are started here, since the runtime would keep their tensors until the step ends.
    def get_fwd_send_ops(self, chunk: int) -> list[dist.P2POp]:
        self._sends.start(self._messages(dist.isend, self._take_leaving(), self._next_rank))
        return []

    def get_bwd_send_ops(self, chunk: int) -> list[dist.P2POp]:
        self._sends.start(self._messages(dist.isend, self._take_leaving(), self._previous_rank))
        return []

    def clear_runtime_states(self) -> None:
        """A step leaves none."""

    def release_fwd_send_outputs(self, chunk: int) -> None:
        """They are released already."""

    def perform_reduce_grad(self, scale: int) -> None:
        """The pipeline adds up gradients after the step."""

    def _parameters(self) -> list[nn.Parameter]:
        weights: Iterable[torch.Tensor] = self._weights.values()
        return [w for w in weights if isinstance(w, nn.Parameter) and w.requires_grad]

    def _take_leaving(self) -> _Values:
        leaving, self._leaving = self._leaving, {}
        return leaving

    def _empty(self, name: str) -> torch.Tensor:
        info = self._split.program.tensors[name]
        return torch.empty_permuted(
            info.shape, info.dim_order, dtype=info.dtype, device=self._device
        )

    def _messages(self, direction: Any, values: _Values, peer: int) -> list[dist.P2POp]:
        """Tensors travel as bytes, with the dtype and the order in memory that were traced."""
        messages = []
        for name, value in values.items():
            info = self._split.program.tensors[name]
            if info.bytes:
                dense = value.to(info.dtype).permute(info.dim_order).contiguous()
                messages.append(dist.P2POp(direction, as_bytes(dense), peer))
        return messages


class Schedule(_PipelineScheduleRuntime):
    """PyTorch's runtime, on an order of passes to which it adds the sends and receives."""

    def __init__(self, stages: list[Any], order: dict[int, Any], micro_batches: int) -> None:
        super().__init__(stages, micro_batches)
        self._prepare_schedule_with_comms(order)

    def _initialize_stages(self, *args: Any, **kwargs: Any) -> None:
        """Shapes are known from the program, so there is none to infer by a trial run."""
