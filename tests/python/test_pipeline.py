"""Pipelines on four processes, against the unsplit module in one."""

import copy
import functools
import random

import pytest
import torch
import torch.distributed as dist

import models
import shardplan
from memory_meter import MemoryMeter
from shardplan import v1
from shardplan.torch import (
    Pipeline,
    RanksDisagreeError,
    UnsupportedPlanError,
    check_plan,
    import_model,
    plan_pipeline,
)

SAMPLES = 2
CHAIN = {"parts": 4, "replication": "NONE"}
TWO_ROUNDS = {"parts": 8, "replication": "NONE", "max_parts_per_device": 2}


@functools.cache
def imported(make, training=True):
    """Traced on the meta device, so that a pipeline's values can come only from `weights`."""
    with torch.device("meta"):
        module, make_batch = make()
    return import_model(module.train(training), (), make_batch(SAMPLES), device_type="cpu")


def weights_of(module):
    """With the buffers and tensor attributes that a state dict leaves out."""
    return {**vars(module), **dict(module.named_buffers()), **module.state_dict()}


def fresh(make, micro_batches):
    torch.manual_seed(0)
    module, make_batch = make()
    batch = make_batch(SAMPLES * micro_batches)
    pieces = [
        {
            key: value[start : start + SAMPLES] if torch.is_tensor(value) else value
            for key, value in batch.items()
        }
        for start in range(0, SAMPLES * micro_batches, SAMPLES)
    ]
    return module, batch, pieces


def train_and_compare(make, model, plan):
    """On each rank. Returns the names of the parameters that it compared."""
    module, batch, pieces = fresh(make, plan.training.micro_batches)
    with Pipeline(model, plan, weights=weights_of(module)) as pipeline:
        optimizers = [
            torch.optim.SGD(parameters, lr=0.01)
            for parameters in (pipeline.parameter_groups(), module.parameters())
        ]
        # The second step adds to the first's gradients; the third sees updated weights.
        for step in range(3):
            losses = [module(**piece) for piece in pieces]
            expected = torch.stack([getattr(loss, "loss", loss) for loss in losses]).mean()
            expected.backward()
            torch.testing.assert_close(pipeline.step(**batch).float(), expected)
            for name, parameter in pipeline.named_parameters():
                torch.testing.assert_close(
                    parameter.grad, module.get_parameter(name).grad, rtol=1e-4, atol=1e-5
                )
            for optimizer in optimizers if step == 1 else []:
                optimizer.step()
                optimizer.zero_grad()
        if len(plan.parts[0].devices) == 1:  # Replicas have running statistics of their own.
            for name, value in pipeline.state_dict().items():
                torch.testing.assert_close(value, module.state_dict()[name], rtol=1e-4, atol=1e-5)
        return [name for name, _ in pipeline.named_parameters()]


def assert_trains_like_one_process(ranks, make, plan):
    compared = ranks.run(train_and_compare, make, imported(make), plan)
    tensors = imported(make).graph.tensors
    assert set().union(*compared) == {t.name for t in tensors if t.kind == v1.Tensor.PARAMETER}
    return compared


def plan_for(client, make, throughput=CHAIN, **training):
    model = imported(make)
    return plan_pipeline(
        client, model, models.inventory(), training=training, throughput=throughput
    )


def test_gpt2_with_tied_weights(client, ranks):
    plan = plan_for(client, models.gpt2, micro_batches=6)
    compared = assert_trains_like_one_process(ranks, models.gpt2, plan)
    assert sum("transformer.wte.weight" in names for names in compared) == 2


@pytest.mark.parametrize(
    ("make", "throughput", "training"),
    [
        (models.gpt2, CHAIN, {"micro_batches": 2}),
        (models.gpt2, CHAIN, {"micro_batches": 3, "schedule": "GPIPE", "recompute": "FULL"}),
        (models.gpt2, {"parts": 2}, {"micro_batches": 5}),
        (models.gpt2, {"parts": 3, "replication": "NONE"}, {"micro_batches": 1}),
        (models.gpt2, {}, {"micro_batches": 4}),
        (models.gpt2, TWO_ROUNDS, {"micro_batches": 4, "schedule": "INTERLEAVED"}),
        (models.gpt2, CHAIN, {"micro_batches": 5, "schedule": "ZERO_BUBBLE"}),
        (models.resnet, TWO_ROUNDS, {"micro_batches": 4, "schedule": "ZERO_BUBBLE"}),
        (models.resnet, CHAIN, {"micro_batches": 4}),
        (models.resnet, CHAIN, {"micro_batches": 4, "recompute": "FULL"}),
        (models.resnet, {"parts": 2}, {"micro_batches": 4}),
        (models.llama, CHAIN, {"micro_batches": 4}),
        (models.t5, CHAIN, {"micro_batches": 4}),
    ],
)
def test_plans_of_the_server(client, ranks, make, throughput, training):
    assert_trains_like_one_process(ranks, make, plan_for(client, make, throughput, **training))


def cut_at_random(model, parts, rng):
    """Any split that the graph allows: runs of a random order of the nodes and colocated groups."""
    writers = {name: node.name for node in model.graph.nodes for name in node.outputs}
    part_of = {
        node.name: min(parts - 1, int(parts * (i + rng.gauss(0, 3)) / len(model.graph.nodes)))
        for i, node in enumerate(model.graph.nodes)
    }
    while True:
        before = dict(part_of)
        for node in model.graph.nodes:
            earlier = [writers[name] for name in node.inputs if name in writers]
            label = node.colocation
            earlier += [n.name for n in model.graph.nodes if label and n.colocation == label]
            part_of[node.name] = max(0, *(part_of[name] for name in [node.name, *earlier]))
        if part_of == before:
            return [[name for name in part_of if part_of[name] == part] for part in range(parts)]


def written_plan(nodes, devices, schedule, micro_batches, recompute=lambda: False):
    return v1.PartitionResponse(
        training=v1.Training(micro_batches=micro_batches, schedule=schedule),
        parts=[
            v1.Part(
                nodes=names,
                devices=devices[index % len(devices)],
                recompute=v1.FULL if recompute() else v1.NONE,
                memory=v1.Memory(capacity_bytes=1 << 30),
            )
            for index, names in enumerate(nodes)
        ],
    )


@pytest.mark.parametrize("seed", range(32))
def test_any_cut_under_any_schedule(ranks, seed):
    rng = random.Random(seed)
    make = [models.awkward, models.resnet, models.awkward, models.gpt2][seed // 4 % 4]
    schedule = [v1.GPIPE, v1.ONE_F_ONE_B, v1.INTERLEAVED, v1.ZERO_BUBBLE][seed % 4]
    depth, replicas = rng.choice([(4, 1), (3, 1), (2, 2), (2, 1), (4, 1), (1, 3)])
    rounds = rng.randint(1, 3) if schedule in (v1.INTERLEAVED, v1.ZERO_BUBBLE) else 1
    order = rng.sample(range(4), 4)
    devices = [order[part * replicas : (part + 1) * replicas] for part in range(depth)]
    nodes = cut_at_random(imported(make), depth * rounds, rng)
    plan = written_plan(nodes, devices, schedule, rng.randint(1, 6), lambda: rng.random() < 0.3)
    assert_trains_like_one_process(ranks, make, plan)


def gradients_with_dropout(model, plan):
    module, batch, _ = fresh(models.gpt2_with_dropout, plan.training.micro_batches)
    with Pipeline(model, plan, weights=module.state_dict()) as pipeline:
        pipeline.step(**batch)
        return {name: p.grad.tolist() for name, p in pipeline.named_parameters()}


def test_recomputation_repeats_the_dropout(client, ranks):
    model = imported(models.gpt2_with_dropout)
    plan = plan_for(client, models.gpt2_with_dropout, micro_batches=4, recompute="NONE")
    kept = ranks.run(gradients_with_dropout, model, plan)
    for part in plan.parts:
        part.recompute = v1.FULL
    assert ranks.run(gradients_with_dropout, model, plan) == kept


def infer(make, model, plan):
    """On each rank. Returns the micro-batches whose outputs it compared, and its peak memory."""
    module, batch, pieces = fresh(make, 5)
    weights = weights_of(module.eval())
    with MemoryMeter() as meter, Pipeline(model, plan, weights=weights) as pipeline:
        outputs = pipeline.forward(**batch)
    for index, (output,) in outputs.items():
        expected = module(**pieces[index])
        torch.testing.assert_close(output, getattr(expected, "loss", expected))
    return list(outputs), meter.peak


def assert_infers_and_fits(ranks, make, plan):
    model = imported(make, training=False)
    compared, peaks = zip(*ranks.run(infer, make, model, plan), strict=True)
    assert sorted(index for own in compared for index in own) == list(range(5))
    assert_fits(model, plan, [peak - 100 for peak in peaks])  # The outputs are the caller's.


def assert_fits(model, plan, peaks):
    for part, extra in zip(plan.parts, check_plan(model, plan), strict=True):
        assert max(peaks[device] for device in part.devices) <= part.memory.peak_bytes + extra


@pytest.mark.parametrize(
    ("make", "throughput"),
    [(models.resnet, CHAIN), (models.resnet, {"parts": 2}), (models.branches, {"parts": 1})],
)
def test_inference(client, ranks, make, throughput):
    model = imported(make, training=False)
    plan = plan_pipeline(client, model, models.inventory(), inference={}, throughput=throughput)
    assert_infers_and_fits(ranks, make, plan)


@pytest.mark.parametrize(
    ("goal", "refusal"),
    [
        ({"fit": {}}, None),
        ({"fit": {"saturate": True}}, None),
        ({"latency": {}}, "in turn"),
        ({"fusion": {}}, "no device"),
    ],
)
def test_plans_for_other_goals_run_or_are_refused(client, ranks, goal, refusal):
    model = imported(models.resnet, training=False)
    plan = client.partition(
        v1.PartitionRequest(graph=model.graph, inventory=models.inventory(), inference={}, **goal)
    )
    if refusal:
        with pytest.raises(UnsupportedPlanError, match=refusal):
            check_plan(model, plan)
    else:
        assert_infers_and_fits(ranks, models.resnet, plan)


def peak_of_a_step(make, model, plan):
    module, batch, _ = fresh(make, plan.training.micro_batches)
    weights = weights_of(module)
    with MemoryMeter() as meter, Pipeline(model, plan, weights=weights) as pipeline:
        pipeline.step(**batch)
    return meter.peak


@pytest.mark.parametrize("make", [models.long_gpt2, models.resnet])
@pytest.mark.parametrize(
    ("schedule", "recompute", "throughput"),
    [
        ("ONE_F_ONE_B", "NONE", CHAIN),
        ("ONE_F_ONE_B", "FULL", CHAIN),
        ("GPIPE", "FULL", CHAIN),
        ("INTERLEAVED", "NONE", TWO_ROUNDS),
        ("ZERO_BUBBLE", "NONE", CHAIN),
        ("ZERO_BUBBLE", "NONE", TWO_ROUNDS),
    ],
)
def test_a_step_holds_what_the_plan_says(client, ranks, make, schedule, recompute, throughput):
    training = {"recompute": recompute, "optimizer": {"gradient_bytes": 4, "state_bytes": 0}}
    plan = plan_for(client, make, throughput, schedule=schedule, micro_batches=8, **training)
    peaks = ranks.run(peak_of_a_step, make, imported(make), plan)
    assert_fits(imported(make), plan, peaks)
    # Plans count all that a part receives until its backward pass; a stage keeps only what a node
    # saves. That shows with eight parts, whose cuts cross the layers' widest tensors.
    least_share = 0.9 if throughput is CHAIN else 0.8
    assert max(peaks) > least_share * max(part.memory.peak_bytes for part in plan.parts)


@pytest.mark.parametrize("schedule", [v1.ONE_F_ONE_B, v1.INTERLEAVED, v1.ZERO_BUBBLE])
def test_memory_does_not_grow_with_the_micro_batches(ranks, schedule):
    parts = 2 if schedule == v1.ONE_F_ONE_B else 4
    model = imported(models.resnet)
    nodes = cut_at_random(model, parts, random.Random(0))
    plans = [written_plan(nodes, [[0], [1]], schedule, count) for count in (6, 12)]
    few, many = (ranks.run(peak_of_a_step, models.resnet, model, plan) for plan in plans)
    assert many[:2] == pytest.approx(few[:2], abs=100)  # Each loss is kept.


def test_a_plan_without_room_for_the_runtime_is_refused_and_replanned(client):
    model = imported(models.long_gpt2)
    fields = {"training": {"micro_batches": 8}, "throughput": CHAIN}
    roomy = plan_pipeline(client, model, models.inventory(), **fields)
    capacity = max(part.memory.peak_bytes for part in roomy.parts) // 2
    for _ in range(20):  # Shrinks the devices until a plan fills one that needs extra room.
        inventory = models.inventory(memory_bytes=capacity)
        tight = client.partition(
            v1.PartitionRequest(graph=model.graph, inventory=inventory, **fields)
        )
        try:
            check_plan(model, tight)
        except UnsupportedPlanError as error:
            assert "bytes short of memory" in str(error)
            break
        capacity = max(part.memory.peak_bytes for part in tight.parts) - 1
    else:
        pytest.fail("no plan was refused")
    plan = plan_pipeline(client, model, inventory, **fields)
    check_plan(model, plan)
    assert {part.memory.capacity_bytes for part in plan.parts} == {capacity}


def test_a_model_that_fits_nowhere(client):
    with pytest.raises(shardplan.NoPlanError):
        plan_pipeline(client, imported(models.gpt2), models.inventory(memory_bytes=50_000))


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda plan: plan.parts[0].devices.append(7), "unlike numbers of replicas"),
        (lambda plan: plan.parts[1].ClearField("devices"), "no device"),
        (lambda plan: plan.parts[1].devices.__setitem__(0, plan.parts[0].devices[0]), "in turn"),
        (lambda plan: plan.parts[1].nodes.pop(), "not for this model"),
        (lambda plan: plan.parts[1].nodes.append(plan.parts[0].nodes[0]), "twice"),
        (lambda plan: plan.parts.reverse(), "from a later part"),
        (lambda plan: setattr(plan.edges[0], "bytes", 1), "other shapes"),
    ],
)
def test_plans_that_cannot_run(client, edit, message):
    plan = plan_for(client, models.resnet)
    edit(plan)
    with pytest.raises(UnsupportedPlanError, match=message):
        check_plan(imported(models.resnet), plan)


@pytest.mark.parametrize(
    "goal",
    [
        {"fit": {}},
        {"throughput": {"replication": "PER_PART"}},
        {"throughput": TWO_ROUNDS, "inference": {}},
    ],
)
def test_requests_for_plans_that_cannot_run(client, goal):
    with pytest.raises(UnsupportedPlanError):
        plan_pipeline(client, imported(models.resnet), models.inventory(), **goal)


class Reversal(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x.clone()

    @staticmethod
    def backward(ctx, gradient):
        return -gradient


@pytest.mark.parametrize(
    ("finish", "message"),
    [(lambda y: y, "scalar loss"), (lambda y: Reversal.apply(y).sum(), "Reversal")],
)
def test_models_that_cannot_be_trained(client, finish, message):
    class Model(torch.nn.Linear):
        def forward(self, x):
            return finish(super().forward(x))

    with pytest.raises(UnsupportedPlanError, match=message):
        plan_pipeline(client, import_model(Model(4, 4), (torch.ones(2, 4),)), models.inventory())


def fail_together(model, plan):
    module, batch, pieces = fresh(models.resnet, plan.training.micro_batches)
    weights = module.state_dict()
    rank = dist.get_rank()

    other = copy.deepcopy(plan)
    other.provenance.fingerprint = "other"
    with pytest.raises(RanksDisagreeError, match=r"fingerprint .* but other on rank 2"):
        Pipeline(model, other if rank == 2 else plan, weights=weights)

    with pytest.raises((ValueError, RanksDisagreeError), match=r"'head\.bias' has no values"):
        Pipeline(model, plan, weights={k: v for k, v in weights.items() if k != "head.bias"})

    other.parts[0].devices[0] = 4
    with pytest.raises(UnsupportedPlanError, match="device 4, but the job has 4 ranks"):
        Pipeline(model, other, weights=weights)

    with Pipeline(model, plan, weights=weights) as pipeline:
        with pytest.raises(ValueError, match=r"images must be .* \(8, 3, 32, 32\)"):
            pipeline.step(**pieces[0])
        with torch.autocast("cpu"), pytest.raises(ValueError, match="autocast must be inside"):
            pipeline.step(**batch)
        return pipeline.step(**batch).item()


def test_ranks_fail_together_and_carry_on(client, ranks):
    plan = plan_for(client, models.resnet, micro_batches=4)
    losses = ranks.run(fail_together, imported(models.resnet), plan)
    assert len(set(losses)) == 1
