"""Redistribute plans, run on four processes."""

import collections
import copy
import random
import warnings

import pytest
import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch.distributed.device_mesh import DeviceMesh, init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import DTensor, Partial, Replicate, Shard, distribute_tensor
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module

import layouts
import shardplan
from memory_meter import MemoryMeter
from shardplan import v1
from shardplan.torch import (
    RanksDisagreeError,
    execute_redistribution,
    named_tensors,
    redistribute_request,
    reshard,
)


def source_tiles(request):
    rank = dist.get_rank()
    moves = [] if rank in request.lost_devices else request.tensors
    tiles = {move.name: layouts.source_tile(move, request.source_mesh, rank) for move in moves}
    return {name: tile for name, tile in tiles.items() if tile is not None}


def assert_arrived(request, tensors, step=0):
    mesh = request.target_mesh if request.HasField("target_mesh") else request.source_mesh
    rank = dist.get_rank()
    points = layouts.coordinates(mesh)
    for move in request.tensors:
        whole = layouts.value(move, request.source_mesh, step)
        whole = whole.reshape(tuple(move.target_shape or move.shape))
        whole = whole.to(layouts.DTYPES[move.target_dtype or move.dtype])
        expected = layouts.tile(whole, mesh, move.target, rank)
        actual = tensors.get(move.name)
        if move.target.partial:
            terms = [None] * 4
            dist.all_gather_object(terms, actual)
            others = [axis.name for axis in mesh.axes if axis.name not in move.target.partial]
            if expected is not None:
                group = [d for d in points if all(points[d][a] == points[rank][a] for a in others)]
                actual = sum(terms[device] for device in group)
        torch.testing.assert_close(
            actual, expected, rtol=0, atol=0, msg=lambda m: f"{m}\n{request}"
        )


def run_cases(cases):
    """On each rank. Returns the bytes that it received in each case."""
    received = []
    for request, responses, options, step in cases:
        tiles = source_tiles(request)
        before = copy.deepcopy(tiles)
        own = own_request(request, dist.get_rank())
        moved = execute_redistribution(own, responses[dist.get_rank()], tiles, **options)
        assert_arrived(request, moved.tensors, step)
        torch.testing.assert_close(tiles, before, rtol=0, atol=0)
        received.append(moved.received_bytes)
    return received


def own_request(request, rank):
    own = copy.deepcopy(request)
    if rank in layouts.coordinates(request.source_mesh) or rank in request.target_mesh.devices:
        own.for_devices.append(rank)
    return own


def ask_for_each_rank(client, request):
    return [client.redistribute(own_request(request, rank)) for rank in range(4)]


def two_hosts():
    link = {"bytes_per_second": 1e9}
    devices = [{"kind": "cpu", "count": 2, "link": {"bytes_per_second": 1e11}}]
    return v1.Inventory(hosts=[{"count": 2, "devices": devices, "network": link}])


def random_request(rng):
    source = layouts.random_mesh(rng, range(4))
    target = source if rng.random() < 0.5 else layouts.random_mesh(rng, range(4))
    moves = [layouts.random_move(rng, f"t{i}", source, target) for i in range(rng.randint(1, 3))]
    moves.append(copy.deepcopy(moves[0]))
    moves[-1].name = "twin"
    return v1.RedistributeRequest(
        tensors=moves,
        source_mesh=source,
        target_mesh=target,
        inventory=two_hosts() if rng.random() < 0.5 else None,
    )


def test_random_plans_of_every_step_kind(client, ranks):
    rng = random.Random(0)
    cases = []
    seen = collections.Counter()
    while len(cases) < 250:
        request = random_request(rng)
        if rng.random() < 0.5:
            request.method = request.COLLECTIVES
            request.memory_limit_bytes = 1 << 20
        try:
            responses = ask_for_each_rank(client, request)
        except (shardplan.InvalidArgumentError, shardplan.NoPlanError):
            assert request.method == request.COLLECTIVES
            continue
        cases.append((request, responses, {"max_bytes": rng.choice([512, 2000, 1 << 20])}, 0))
        for plan in responses[0].plans:
            kinds = [step.kind for step in plan.steps]
            seen.update(kinds)
            seen["relay"] += kinds.count(v1.Step.EXCHANGE) == 2
            seen["zeros"] += bool(plan.zero_axes)
            seen["reshaped exchange"] += v1.Step.RESHAPE in kinds and v1.Step.EXCHANGE in kinds
    for case in [*v1.Step.Kind.values()[1:], "relay", "zeros", "reshaped exchange"]:
        assert seen[case] >= 3, seen
    ranks.run(run_cases, cases)


def save_whole(request, folder, step):
    state = {move.name: layouts.value(move, request.source_mesh, step) for move in request.tensors}
    with warnings.catch_warnings(action="ignore"):
        dcp.save(state, checkpoint_id=folder, no_dist=True)


def test_random_losses_with_a_checkpoint(client, ranks, tmp_path):
    rng = random.Random(1)
    cases = []
    reads = collections.Counter()
    for case in range(60):
        request = random_request(rng)
        request.lost_devices.append(rng.choice(request.source_mesh.devices))
        try:
            client.redistribute(request)
            loses_data = False
        except (shardplan.NoPlanError, shardplan.LimitExceededError):
            loses_data = True
        same_step = rng.random() < 0.5
        request.fallback.same_step = same_step
        request.fallback.read.bytes_per_second = 1e9
        saved_step = 0 if same_step else -1
        save_whole(request, tmp_path / str(case), saved_step)
        options = {"checkpoint": tmp_path / str(case)}
        responses = ask_for_each_rank(client, request)
        cases.append((request, responses, options, saved_step if loses_data else 0))
        reads[loses_data, same_step] += 1
    assert len(reads) == 4
    ranks.run(run_cases, cases)


def even_request(source, target, rows=256, tensors=1, **fields):
    move = {"shape": [rows, 256], "dtype": "f32", "source": source, "target": target}
    moves = [{"name": f"t{index}", **move} for index in range(tensors)]
    return v1.RedistributeRequest(source_mesh=layouts.mesh(a=2, b=2), tensors=moves, **fields)


ROWS = {"dims": [{"axes": ["a", "b"]}]}
COLUMNS = {"dims": [{}, {"axes": ["b", "a"]}]}
SUM = {"partial": ["a", "b"]}


def test_ranks_receive_the_bytes_that_plans_count(client, ranks):
    requests = [
        even_request(source, target, rows=512, method=method)
        for source, target in [(ROWS, {}), (ROWS, COLUMNS), (SUM, ROWS), (SUM, {})]
        for method in ("COLLECTIVES", "METHOD_UNSPECIFIED")
    ]
    cases = [(request, ask_for_each_rank(client, request), {}, 0) for request in requests]
    busiest = list(map(max, *ranks.run(run_cases, cases)))
    assert busiest == [responses[0].cost.received_bytes for _, responses, _, _ in cases]


def memory_beside_the_tiles(request, response, max_bytes):
    tiles = source_tiles(request)
    with MemoryMeter() as meter:
        moved = execute_redistribution(request, response, tiles, max_bytes=max_bytes)
    assert_arrived(request, moved.tensors)
    return meter.peak - sum(tile.nbytes for tile in moved.tensors.values())


@pytest.mark.parametrize(
    "fields",
    [
        {"source": ROWS, "target": {"dims": [{}, {"axes": ["a", "b"]}]}, "rows": 4096},
        {"source": SUM, "target": {}, "rows": 2048},
        {"source": ROWS, "target": COLUMNS, "tensors": 24, "method": "COLLECTIVES"},
    ],
)
def test_memory_stays_under_the_cap(client, ranks, fields):
    request = even_request(**fields)
    response = client.redistribute(request)
    cap = 300_000
    assert max(ranks.run(memory_beside_the_tiles, request, response, cap)) <= cap
    assert min(ranks.run(memory_beside_the_tiles, request, response, 1 << 30)) > cap


def push_to_serving(address):
    """Eight query heads and two KV heads of four rows each, served on four ranks."""
    torch.manual_seed(0)
    whole = {"q": torch.randn(32, 10), "k": torch.randn(8, 10), "v": torch.randn(8, 10)}
    mesh = init_device_mesh("cpu", (4,), mesh_dim_names=("fsdp",))
    state = {name: distribute_tensor(weight, mesh, [Shard(1)]) for name, weight in whole.items()}

    request = redistribute_request(state)
    request.target_mesh.CopyFrom(layouts.mesh(tp=4))
    for move in request.tensors:
        move.target.CopyFrom(v1.Layout(dims=[{"axes": ["tp"], "unit": 4}]))
        move.target_dtype = "bf16"
    with shardplan.Client(address) as client:
        response = client.redistribute(request)
    fused = torch.full((16, 10), torch.nan, dtype=torch.bfloat16)
    into = dict(zip("qkv", fused.split([8, 4, 4]), strict=True))
    execute_redistribution(request, response, named_tensors(state), out=into)

    rank = dist.get_rank()
    heads = [whole["q"].chunk(4)[rank], *(whole[name].chunk(2)[rank // 2] for name in "kv")]
    assert torch.equal(fused, torch.cat(heads).bfloat16())


def test_separate_q_k_and_v_into_a_fused_layout_with_replicated_kv_heads(client, ranks):
    ranks.run(push_to_serving, client.address)


def reshard_two_dimensions(address):
    torch.manual_seed(0)
    model = torch.nn.Sequential(
        torch.nn.Linear(6, 10), torch.nn.Linear(10, 7), torch.nn.LayerNorm(7)
    )
    whole = copy.deepcopy(model.state_dict())
    mesh = init_device_mesh("cpu", (2, 2), mesh_dim_names=("dp", "tp"))
    parallelize_module(model, mesh["tp"], {"0": ColwiseParallel(), "1": RowwiseParallel()})
    fully_shard(model, mesh=mesh["dp"])
    summed = DTensor.from_local(torch.ones(3), mesh, [Partial(), Replicate()])
    state = {"model": model.state_dict(), "more": [summed, torch.tensor(7), "text"]}

    with shardplan.Client(address) as client:
        for new_mesh, placements in [
            (init_device_mesh("cpu", (4,), mesh_dim_names=("x",)), lambda name, old: [Shard(-1)]),
            (init_device_mesh("cpu", (4,), mesh_dim_names=("dp",)), None),
            (init_device_mesh("cpu", (1, 4), mesh_dim_names=("dp", "tp")), None),
            (DeviceMesh("cpu", [3, 1, 0], mesh_dim_names=("dp",)), None),
        ]:
            moved = reshard(client, state, new_mesh, placements)
            assert moved["more"][2] == "text"
            if new_mesh.get_coordinate() is None:
                continue
            assert moved["more"][0].full_tensor().tolist() == [2, 2, 2]
            assert moved["more"][1] == 7
            for name, tensor in moved["model"].items():
                expected = distribute_tensor(
                    whole[name], new_mesh, tensor.placements, src_data_rank=None
                )
                assert torch.equal(tensor.to_local(), expected.to_local()), name


def test_a_state_dict_under_fsdp_and_tensor_parallelism(client, ranks):
    ranks.run(reshard_two_dimensions, client.address)


def replace_a_rank(address, folder):
    mesh = init_device_mesh("cpu", (4,))
    whole = torch.arange(70.0).view(10, 7)
    state = {"w": distribute_tensor(whole, mesh, [Shard(0)]), "step": torch.tensor(5)}
    dcp.save({**state, "w": distribute_tensor(whole, mesh, [Shard(1)])}, checkpoint_id=folder)
    if dist.get_rank() == 1:
        state = {name: torch.empty_like(tensor, device="meta") for name, tensor in state.items()}
    with shardplan.Client(address) as client:
        with pytest.raises(shardplan.NoPlanError) as refusal:
            reshard(client, state, mesh, replaced=[1])
        assert refusal.value.reason == "DATA_LOST"
        moved = reshard(client, state, mesh, replaced=[1], checkpoint=folder, same_step=True)
    assert torch.equal(moved["w"].full_tensor(), whole)
    assert moved["step"] == 5


def test_a_replaced_rank_reads_a_checkpoint_of_another_sharding(client, ranks, tmp_path):
    ranks.run(replace_a_rank, client.address, tmp_path)


def fail_together(request, response, other_response, folder):
    rank = dist.get_rank()
    tiles = source_tiles(request)
    either = (ValueError, RanksDisagreeError)
    with pytest.raises(RanksDisagreeError, match=r"fingerprint .* on rank 3"):
        own = other_response if rank == 3 else response
        execute_redistribution(request, own, tiles, checkpoint=folder / "good")
    with pytest.raises(either, match=r"'t0' must be torch.float32 of shape \(64, 256\)"):
        own = {"t0": torch.ones(3)} if rank == 2 else tiles
        execute_redistribution(request, response, own, checkpoint=folder / "good")
    with pytest.raises(either, match="pass `checkpoint`"):
        execute_redistribution(request, response, tiles)
    with pytest.raises(either, match=r"the checkpoint has 't0' as \(8, 256\)"):
        execute_redistribution(request, response, tiles, checkpoint=folder / "small")
    with pytest.raises((OSError, RanksDisagreeError), match="distcp"):
        execute_redistribution(request, response, tiles, checkpoint=folder / "broken")
    moved = execute_redistribution(request, response, tiles, checkpoint=folder / "good")
    assert_arrived(request, moved.tensors)


def test_ranks_fail_together_and_carry_on(client, ranks, tmp_path):
    loss = {"lost_devices": [0], "fallback": {"same_step": True, "read": {"bytes_per_second": 1e9}}}
    request = even_request(ROWS, COLUMNS, **loss)
    save_whole(request, tmp_path / "good", 0)
    save_whole(request, tmp_path / "broken", 0)
    next((tmp_path / "broken").glob("*.distcp")).unlink()
    save_whole(even_request(ROWS, COLUMNS, rows=8), tmp_path / "small", 0)
    other = client.redistribute(even_request(ROWS, {}, **loss))
    ranks.run(fail_together, request, client.redistribute(request), other, tmp_path)
