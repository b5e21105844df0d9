import contextlib
import dataclasses
import json
import os
import pickle
import select
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

import shardplan
from shardplan import v1


def example(root, name):
    return json.loads((root / "examples" / name).read_text())


def test_each_call(client, root):
    assert client.partition(example(root, "llama3-8b.json")).parts
    assert client.redistribute(example(root, "redistribute-serving.json")).plans
    assert client.autotune(example(root, "autotune-dataloader.json")).input_plans[0].pool.workers


def test_an_error_carries_its_field(client, root):
    request = example(root, "llama3-8b.json")
    request["inventory"]["hosts"][0]["count"] = -1
    with pytest.raises(shardplan.InvalidArgumentError) as raised:
        client.partition(request)
    assert raised.value.field == "inventory.hosts[0].count"
    assert pickle.loads(pickle.dumps(raised.value)).field == raised.value.field


def test_a_refusal_carries_its_reason_and_figures(client, root):
    request = example(root, "llama3-8b.json")
    request["inventory"] = {"hosts": [{"devices": [{"kind": "l4", "count": 2}]}]}
    with pytest.raises(shardplan.NoPlanError) as raised:
        client.partition(request)
    assert raised.value.reason == "OUT_OF_MEMORY"
    assert int(raised.value.metadata["devices_needed"]) > 2


def test_requests_that_are_never_sent(client):
    with pytest.raises(shardplan.InvalidArgumentError, match=r"micro_batchs.*training"):
        client.partition({"training": {"micro_batchs": 4}})
    with pytest.raises(TypeError, match="expected a PartitionRequest"):
        client.partition(v1.AutoTuneRequest())


def test_messages_over_the_default_limit(client):
    moves = [{"name": f"{index}{'x' * 1000}"} for index in range(5000)]
    request = v1.RedistributeRequest(
        tensors=moves, source_mesh={"axes": [{"name": "x", "size": 2}]}
    )
    assert client.redistribute(request).ByteSize() > 4 << 20


@contextlib.contextmanager
def stand_in(answer):
    """A server whose Partition is `answer(context)`. Yields its address."""
    handler = grpc.unary_unary_rpc_method_handler(lambda request, context: answer(context) or b"")
    service = grpc.method_handlers_generic_handler("shardplan.v1.Planner", {"Partition": handler})
    server = grpc.server(ThreadPoolExecutor(2), [service])
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    try:
        yield f"127.0.0.1:{port}"
    finally:
        server.stop(0).wait()


@pytest.mark.parametrize(
    ("code", "retries", "calls", "error"),
    [
        (grpc.StatusCode.UNAVAILABLE, 2, 3, None),
        (grpc.StatusCode.CANCELLED, 2, 3, None),
        (grpc.StatusCode.UNAVAILABLE, 1, 2, shardplan.UnavailableError),
        (grpc.StatusCode.RESOURCE_EXHAUSTED, 2, 1, shardplan.LimitExceededError),
        (grpc.StatusCode.INTERNAL, 2, 1, shardplan.PlannerError),
    ],
)
def test_which_failures_are_retried(code, retries, calls, error):
    time_left = []

    def fail_twice(context):
        time_left.append(context.time_remaining())
        if len(time_left) <= 2:
            context.abort(code, "not now")

    with (
        stand_in(fail_twice) as address,
        shardplan.Client(address, retries=retries, timeout=50) as client,
        pytest.raises(error, match="not now") if error else contextlib.nullcontext(),
    ):
        client.partition({})
    assert len(time_left) == calls
    assert max(time_left) < 51


def test_a_deadline_ends_a_call_and_its_retries():
    done = threading.Event()
    with stand_in(lambda context: done.wait(60) and b"") as address:
        with shardplan.Client(address) as client, pytest.raises(shardplan.DeadlineExceededError):
            client.partition({}, timeout=0.2)
        done.set()
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with (
            shardplan.Client(f"127.0.0.1:{deaf.getsockname()[1]}", retries=10**9) as client,
            pytest.raises((shardplan.UnavailableError, shardplan.DeadlineExceededError)),
        ):
            client.partition({}, timeout=0.5)


def certificate(folder, name):
    """Self-signed, so it is its own authority."""
    cert, key = folder / f"{name}.pem", folder / f"{name}.key"
    options = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1"
    names = ["-subj", f"/CN={name}", "-addext", f"subjectAltName=DNS:{name}"]
    command = [
        f"{sys.base_prefix}/bin/openssl",
        *options.split(),
        *names,
        "-out",
        cert,
        "-keyout",
        key,
    ]
    subprocess.run(command, check=True, capture_output=True)
    return cert, key


@contextlib.contextmanager
def real_server(*flags):
    """Yields its process and its address."""
    ports = ["--listen=127.0.0.1:0", "--metrics_listen=127.0.0.1:0"]
    command = [os.environ["SHARDPLAN_SERVER"], *ports, *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process, process.stdout.readline().split()[-1]
        finally:
            process.kill()


def test_mutual_tls(root, tmp_path):
    ca, server_key = certificate(tmp_path, "planner.test")
    cert, key = certificate(tmp_path, "client")
    good = shardplan.Tls(ca, cert, key, server_name="planner.test")
    flags = [f"--tls_cert={ca}", f"--tls_key={server_key}", f"--tls_client_ca={cert}"]
    request = example(root, "graph.json")
    with real_server(*flags) as (_, address):
        with shardplan.Client(address, tls=good) as client:
            assert client.partition(request).parts
        faults = [{"cert": None, "key": None}, {"ca": cert}, {"server_name": ""}]
        for tls in (None, *(dataclasses.replace(good, **fault) for fault in faults)):
            with (
                shardplan.Client(address, tls=tls, retries=0) as client,
                pytest.raises(shardplan.UnavailableError),
            ):
                client.partition(request)


def test_calls_go_on_when_one_of_two_replicas_stops(root):
    request = example(root, "graph.json")
    with (
        real_server("--drain_delay=0") as (first, one),
        real_server() as (_, other),
        shardplan.Client(f"ipv4:{one},{other}") as client,
    ):
        plan = client.partition(request)
        first.terminate()
        while first.poll() is None:
            assert client.partition(request) == plan
        assert client.partition(request) == plan


def test_a_local_server_ends_with_its_block():
    with shardplan.local_server() as client:
        host, port = client.address.split(":")
        socket.create_connection((host, port)).close()
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection((host, port))


def test_a_local_server_ends_with_a_script_that_is_killed():
    script = "import shardplan\nwith shardplan.local_server(): print(flush=True); input()"
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", script], **pipes) as process:
        assert process.stdout.readline() == b"\n"
        process.kill()
        # The server has the script's standard error, which therefore ends only when both have.
        while select.select([process.stderr], [], [], 120)[0]:
            if not os.read(process.stderr.fileno(), 4096):
                return
        pytest.fail("the server outlived the script")


def test_a_local_server_that_cannot_start():
    with (
        pytest.raises(FileNotFoundError, match="SHARDPLAN_SERVER"),
        shardplan.local_server("/none"),
    ):
        pass
    with pytest.raises(RuntimeError, match="did not start"), shardplan.local_server("false"):
        pass
