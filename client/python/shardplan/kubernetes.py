"""An inventory from a Kubernetes cluster's list of nodes."""

import json
import re
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

from shardplan import v1

_GPU_RESOURCES = ("nvidia.com/gpu", "amd.com/gpu")
# The most exact first.
_KIND_LABELS = (
    "nvidia.com/gpu.product",
    "amd.com/gpu.product-name",
    "beta.amd.com/gpu.product-name",
    "cloud.google.com/gke-accelerator",
    "eks.amazonaws.com/instance-gpu-name",
    "karpenter.k8s.aws/instance-gpu-name",
)
_GKE_SHARING_LABELS = (
    "cloud.google.com/gke-gpu-sharing-strategy",
    "cloud.google.com/gke-gpu-partition-size",
)
_SUFFIXES = {
    **{suffix: Decimal(1000) ** power for power, suffix in enumerate([*"num", "", *"kMGTPE"], -3)},
    **{f"{letter}i": Decimal(1024) ** power for power, letter in enumerate("KMGTPE", 1)},
}
_QUANTITY = re.compile(rf"((?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d\d?)?)({'|'.join(_SUFFIXES)})")


def inventory_from_kubernetes(
    nodes: str | bytes | Mapping[str, Any], *, network: v1.Link | None = None, kind: str = ""
) -> v1.Inventory:
    """Reads the output of `kubectl get nodes -o json`, as text, bytes or parsed.

    Each node with GPUs becomes a host with its allocatable resources, in the order of their names.
    The GPUs of a node that is cordoned or not ready are unavailable. Kubernetes does not describe
    the `network`, which several hosts need. `kind` is for GPUs that no label names.
    """
    if isinstance(nodes, str):
        nodes = nodes.encode()
    document = json.loads(nodes) if isinstance(nodes, bytes) else nodes
    items = document.get("items", [document]) if isinstance(document, Mapping) else [document]
    if not all(isinstance(item, Mapping) and item.get("kind", "Node") == "Node" for item in items):
        raise ValueError("this is not the output of `kubectl get nodes -o json`")

    inventory = v1.Inventory()
    first_device = 0
    for node in sorted(items, key=_name):
        count = sum(int(_allocatable(node, resource)) for resource in _GPU_RESOURCES)
        if count == 0:
            continue
        inventory.hosts.add(
            name=_name(node),
            devices=[v1.Device(kind=_gpu_kind(node, kind), count=count)],
            network=network,
            cpu_cores=float(_allocatable(node, "cpu")),
            memory_bytes=int(_allocatable(node, "memory")),
        )
        if not _takes_pods(node):
            inventory.unavailable_devices.extend(range(first_device, first_device + count))
        first_device += count
    if not inventory.hosts:
        raise ValueError(f"no node has an allocatable {' or '.join(_GPU_RESOURCES)}")
    return inventory


def _name(node: Mapping[str, Any]) -> str:
    return str(node.get("metadata", {}).get("name", ""))


def _allocatable(node: Mapping[str, Any], resource: str) -> Decimal:
    text = str(node.get("status", {}).get("allocatable", {}).get(resource, 0))
    match = _QUANTITY.fullmatch(text)
    if not match:
        raise ValueError(f"node {_name(node)!r}: allocatable {resource} is no quantity: {text!r}")
    return Decimal(match[1]) * _SUFFIXES[match[2]]


def _gpu_kind(node: Mapping[str, Any], default: str) -> str:
    labels = node.get("metadata", {}).get("labels", {})
    kind = next((str(labels[label]) for label in _KIND_LABELS if label in labels), default)
    if not kind:
        raise ValueError(f"node {_name(node)!r}: no label names its GPUs, so pass `kind`")
    shared = labels.get("nvidia.com/gpu.replicas", "1") not in ("0", "1") or any(
        label in labels for label in _GKE_SHARING_LABELS
    )
    # The suffix keeps a share of a GPU from getting the whole one's figures.
    return f"{kind.removesuffix('-SHARED')}-SHARED" if shared else kind


def _takes_pods(node: Mapping[str, Any]) -> bool:
    return not node.get("spec", {}).get("unschedulable") and any(
        condition.get("type") == "Ready" and condition.get("status") == "True"
        for condition in node["status"].get("conditions", [])
    )
