import math

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.flop_counter import FlopCounterMode, register_flop_formula
from transformers import LlamaConfig, LlamaForCausalLM

import models
from shardplan import v1
from shardplan.torch import UnknownCostWarning, UnsupportedModelError, import_model
from shardplan.torch.dtypes import parse_dtype
from shardplan.torch.model.program import storage_of


class Applies(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.weight = nn.Parameter(torch.ones(8, 8))
        self.function = function

    def forward(self, x):
        return self.function(x @ self.weight)


def graph_of(function, shape=(4, 8), **options):
    return import_model(Applies(function), (torch.ones(shape),), **options).graph


def saved_bytes(graph):
    """Of activations and inputs, each base once."""
    bases = {}
    for node in graph.nodes:
        if node.view:
            bases.update(dict.fromkeys(node.outputs, bases.get(node.inputs[0], node.inputs[0])))
    saved = {bases.get(name, name) for node in graph.nodes for name in node.saved}
    return sum(node.saved_extra_bytes for node in graph.nodes) + sum(
        math.prod(tensor.shape) * parse_dtype(tensor.dtype).itemsize
        for tensor in graph.tensors
        if tensor.name in saved and tensor.kind in (v1.Tensor.ACTIVATION, v1.Tensor.INPUT)
    )


@pytest.mark.parametrize("make", [models.resnet, models.gpt2])
def test_flops_and_saved_tensors_are_those_of_eager_execution(make):
    module, make_batch = make()
    batch = make_batch(2)
    model = import_model(module, (), batch)
    saved = []
    with (
        torch.autograd.graph.saved_tensors_hooks(saved.append, lambda packed: packed),
        FlopCounterMode(display=False) as counter,
    ):
        module(**batch)
    sizes = {storage_of(tensor): tensor.untyped_storage().nbytes() for tensor in saved}
    for weight in module.state_dict().values():
        sizes.pop(storage_of(weight), None)
    assert saved_bytes(model.graph) == sum(sizes.values())

    counts = counter.get_flop_counts()["Global"]
    assert sum(node.flops for node in model.graph.nodes if "attention" not in node.op) == sum(
        flops for op, flops in counts.items() if "attention" not in str(op)
    )
    parameters = [tensor for tensor in model.graph.tensors if tensor.kind == v1.Tensor.PARAMETER]
    assert [(tensor.name, tuple(tensor.shape)) for tensor in parameters] == [
        (name, parameter.shape) for name, parameter in module.named_parameters()
    ]
    assert not model.unknown_operators
    assert not any(node.colocation for node in model.graph.nodes)


def test_layers_of_a_405b_model_on_the_meta_device(client):
    config = LlamaConfig(
        num_hidden_layers=2,
        hidden_size=16384,
        intermediate_size=53248,
        num_attention_heads=128,
        num_key_value_heads=8,
        vocab_size=128256,
        use_cache=False,
    )
    with torch.device("meta"):
        module = LlamaForCausalLM(config).bfloat16()
    graph = import_model(module, (), models.tokens(1, 4096)).graph
    assert all(parameter.is_meta for parameter in module.parameters())

    shapes = {tensor.name: tensor.shape for tensor in graph.tensors}
    attention = [node for node in graph.nodes if "attention" in node.op]
    assert [node.module for node in attention] == [f"model.layers.{i}.self_attn" for i in (0, 1)]
    for node in attention:
        assert node.causal
        assert [shapes[name][1] for name in node.inputs] == [128, 8, 8]
        assert node.flops == 4 * 4096 * 4096 * 16384
        assert node.saved_extra_bytes == 128 * 4096 * 4
    assert [shapes[name] for name in graph.outputs] == [[]]

    inventory = {"hosts": [{"devices": [{"kind": "h200", "count": 8}]}]}
    assert len(client.partition(v1.PartitionRequest(graph=graph, inventory=inventory)).parts) > 1


@pytest.mark.parametrize(
    ("mask", "causal", "inputs"),
    [
        (lambda x: torch.ones(4, 4, dtype=torch.bool).tril(), True, 3),
        (lambda x: torch.ones(4, 4, dtype=torch.bool), False, 3),
        (lambda x: torch.ones(4, 4, dtype=torch.bool).tril().triu(-1), False, 4),
        (lambda x: torch.rand(4, 4) < 2, False, 4),
        (lambda x: x[0, 0, :, :4] > 0, False, 4),
        (lambda x: [m := torch.ones(4, 4, dtype=torch.bool), m[:, 1].fill_(False)][0], False, 4),
    ],
)
def test_only_masks_that_are_known_are_folded_away(mask, causal, inputs):
    graph = graph_of(lambda x: F.scaled_dot_product_attention(x, x, x, mask(x)), (1, 1, 4, 8))
    assert (graph.nodes[-1].causal, len(graph.nodes[-1].inputs)) == (causal, inputs)


def test_views_and_the_gpus_dropout():
    nodes = graph_of(lambda x: F.dropout(x.t().relu_().contiguous()), device_type="cuda").nodes
    assert [(node.op, node.view, node.saved_extra_bytes) for node in nodes] == [
        ("aten.matmul", False, 0),
        ("aten.t", True, 0),
        ("aten.relu_", True, 0),
        ("aten.contiguous", False, 0),
        ("aten.dropout", False, 32),
    ]


def test_autocast_regions_are_kept():
    def in_autocast(x):
        with torch.autocast("cpu", torch.bfloat16):
            return x @ x.t()

    graph = graph_of(in_autocast)
    assert [tensor.dtype for tensor in graph.tensors if tensor.name in graph.outputs] == ["bf16"]


def test_an_operator_of_unknown_cost_is_reported_until_it_has_a_formula():
    @torch.library.custom_op("shardplan_test::mystery", mutates_args=())
    def mystery(x: torch.Tensor) -> torch.Tensor:
        return x.clone()

    mystery.register_fake(torch.empty_like)
    mystery.register_autograd(lambda context, gradient: gradient)
    module = Applies(lambda x: mystery(x.inverse()))
    with pytest.warns(UnknownCostWarning, match="mystery"):
        model = import_model(module, (torch.ones(8, 8),))
    assert "shardplan_test.mystery" in model.unknown_operators
    assert any("inv" in name for name in model.unknown_operators)
    assert not model.program.custom_gradients

    register_flop_formula(torch.ops.shardplan_test.mystery)(lambda shape, out_shape: 123)
    assert graph_of(mystery).nodes[-1].flops == 123


def test_shapes_that_depend_on_values_are_refused():
    with pytest.raises(UnsupportedModelError, match="nonzero"):
        graph_of(lambda x: x.nonzero())


def test_profiles_let_the_server_plan_for_a_device_without_figures(client):
    with torch.device("meta"):
        module, make_batch = models.resnet()
    model = import_model(module, (), make_batch(2))
    model.profile("mine", "cpu", repeats=1)
    for node in model.graph.nodes:
        assert node.profiles["mine"].forward_seconds > 0
        assert node.profiles["mine"].backward_seconds > 0 or not node.flops
    inventory = {"hosts": [{"devices": [{"kind": "mine", "memory_bytes": 1 << 30}]}]}
    (part,) = client.partition(v1.PartitionRequest(graph=model.graph, inventory=inventory)).parts
    backward = sum(node.profiles["mine"].backward_seconds for node in model.graph.nodes)
    assert part.backward_seconds == pytest.approx(backward)
