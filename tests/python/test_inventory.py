import json
import os

import pytest
import torch

from shardplan import inventory_from_kubernetes, v1
from shardplan.torch import local_host

H100 = {"nvidia.com/gpu.product": "NVIDIA-H100-80GB-HBM3"}


def node(name, labels=H100, ready="True", spec=None, **allocatable):
    resources = {"cpu": "191450m", "memory": "2000Gi", "nvidia.com/gpu": "8", **allocatable}
    return {
        "kind": "Node",
        "metadata": {"name": name, "labels": labels},
        "spec": spec or {},
        "status": {"allocatable": resources, "conditions": [{"type": "Ready", "status": ready}]},
    }


NODES = {
    "kind": "List",
    "items": [
        node("d", spec={"unschedulable": True}),
        node("control", {}, **{"nvidia.com/gpu": "0"}),
        node("b", ready="Unknown"),
        node("a"),
        node(
            "c", {"cloud.google.com/gke-accelerator": "nvidia-a100-80gb"}, memory="1e12", cpu="96"
        ),
    ],
}


def test_a_cluster_becomes_an_inventory_that_the_server_plans_on(client, root):
    inventory = inventory_from_kubernetes(NODES, network=v1.Link(bytes_per_second=4e11))
    assert [(host.name, host.cpu_cores, host.memory_bytes) for host in inventory.hosts] == [
        ("a", 191.45, 2000 << 30),
        ("b", 191.45, 2000 << 30),
        ("c", 96, 10**12),
        ("d", 191.45, 2000 << 30),
    ]
    assert inventory.unavailable_devices == [*range(8, 16), *range(24, 32)]
    sizes = {"layers": 32, "hidden_size": 4096, "ffn_size": 14336, "heads": 32, "vocab_size": 32000}
    plan = client.partition(
        v1.PartitionRequest(transformer={**sizes, "sequence_length": 4096}, inventory=inventory)
    )
    assert {device // 8 for part in plan.parts for device in part.devices} == {0, 2}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_list_as_shells_save_it(encoding):
    text = json.dumps(NODES, indent=2).replace("\n", "\r\n")
    expected = inventory_from_kubernetes(NODES)
    assert inventory_from_kubernetes(text.encode(encoding)) == expected
    assert inventory_from_kubernetes("\ufeff" + text) == expected


@pytest.mark.parametrize(
    ("text", "size"), [("1000Ki", 1024000), ("2E", 2 * 10**18), ("1.5G", 15 * 10**8), ("2500m", 2)]
)
def test_quantities(text, size):
    assert inventory_from_kubernetes(node("a", memory=text)).hosts[0].memory_bytes == size


def test_kinds():
    def kind(labels, **options):
        return inventory_from_kubernetes(node("a", labels), **options).hosts[0].devices[0].kind

    assert kind({}, kind="l4") == "l4"
    assert kind({**H100, "nvidia.com/gpu.replicas": "4"}) == "NVIDIA-H100-80GB-HBM3-SHARED"


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ({"items": [{"kind": "Pod"}]}, "not the output"),
        ("[]", "not the output"),
        ({"items": []}, "no node has"),
        (node("a", {}), "'a': no label"),
        (node("a", memory="lots"), "'a': allocatable memory"),
    ],
)
def test_bad_lists(nodes, message):
    with pytest.raises(ValueError, match=message):
        inventory_from_kubernetes(nodes)


@pytest.mark.parametrize(
    "files",
    [
        {
            "proc/self/cgroup": "0::/pod/job\n",
            "sys/fs/cgroup/pod/job/cpu.max": "max 100000\n",
            "sys/fs/cgroup/pod/job/memory.max": "1000000\n",
            "sys/fs/cgroup/pod/cpu.max": "50000 100000\n",
            "sys/fs/cgroup/pod/memory.max": "max\n",
        },
        {
            "proc/self/cgroup": "4:memory:/docker/1\n3:cpu,cpuacct:/docker/1\n0::/\n",
            "sys/fs/cgroup/cpu/docker/cpu.cfs_quota_us": "-1\n",
            "sys/fs/cgroup/cpu/docker/cpu.cfs_period_us": "100000\n",
            "sys/fs/cgroup/cpu/cpu.cfs_quota_us": "25000\n",
            "sys/fs/cgroup/cpu/cpu.cfs_period_us": "50000\n",
            "sys/fs/cgroup/memory/memory.limit_in_bytes": "1000000\n",
        },
    ],
)
def test_cgroups_limit_the_local_host(tmp_path, files):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    host = local_host(root=tmp_path)
    assert (host.cpu_cores, host.memory_bytes) == (0.5, 1000000)


def test_the_local_host(monkeypatch):
    names = ["NVIDIA L4", "NVIDIA L4", "NVIDIA L40S"]
    monkeypatch.setattr(torch.cuda, "device_count", names.__len__)
    monkeypatch.setattr(torch.cuda, "get_device_name", names.__getitem__)
    host = local_host()
    assert [(d.kind, d.count) for d in host.devices] == [("NVIDIA L4", 2), ("NVIDIA L40S", 1)]
    assert 0 < host.cpu_cores <= os.cpu_count()
    assert host.memory_bytes > 1 << 28
